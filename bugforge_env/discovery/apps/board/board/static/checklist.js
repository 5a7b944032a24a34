const progress = document.getElementById("progress");
let saving = Promise.resolve();

async function save(url, done) {
  try {
    const response = await fetch(url, { method: "POST", body: new URLSearchParams({ done }), keepalive: true });
    progress.textContent = (await response.json()).progress;
  } catch {
    progress.textContent = "Not saved. Reload the page and try again.";
  }
}

for (const box of document.querySelectorAll(".checklist input")) {
  box.addEventListener("change", () => {
    const done = box.checked;
    // One at a time, so that they arrive in order.
    saving = saving.then(() => save(box.dataset.url, done));
  });
}
