"""Export of each agent's results and summary in LLMEval's formats."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from io import StringIO
from pathlib import Path

from bugforge_env.dataset.record_files import write_json
from bugforge_env.dataset.robustness import LLMEVAL
from bugforge_env.evaluation.config import EvaluationManifest
from bugforge_env.evaluation.file_names import assign_file_names, get_agent_file_name
from bugforge_env.evaluation.records import EpisodeRecord
from bugforge_env.evaluation.variant_scores import compute_variant_scores
from bugforge_env.files import write_file_atomically

_CSV_COLUMNS = ("Model", "Benchmark", "Variant", "Samples", "Pass@1", "SuccessExecRate")


def write_llmeval_files(
    directory: Path, manifest: EvaluationManifest, records_by_agent: Mapping[str, Sequence[EpisodeRecord]]
) -> None:
    """Write a results file and a summary file to `directory` for each agent and benchmark."""
    dataset_name = manifest.dataset.name
    for agent_name, records in records_by_agent.items():
        records_by_benchmark = defaultdict(list)
        for record in records:
            benchmark = record.problem.partition("/")[0].lower() if dataset_name == LLMEVAL else dataset_name
            records_by_benchmark[benchmark].append(record)
        file_names = assign_file_names(records_by_benchmark)
        for benchmark, benchmark_records in records_by_benchmark.items():
            stem = f"{get_agent_file_name(manifest, agent_name)}__{file_names[benchmark]}"
            write_json(directory / f"{stem}.json", _build_results(benchmark_records))
            summary_csv = _build_summary_csv(agent_name, benchmark, benchmark_records)
            write_file_atomically(directory / f"{stem}__summary.csv", summary_csv)


def _build_results(records: Sequence[EpisodeRecord]) -> list[dict[str, object]]:
    problems: dict[str, dict[str, object]] = defaultdict(dict)
    for record in records:
        problems[record.problem][record.variant] = {
            "GeneratedCode": record.code,
            "GeneratedResponse": record.actions[0] if record.actions else "",
            "PromptUsed": record.prompt,
            "n_Tests": record.total,
            "Tests_Passed": record.passed,
            "Pass@1": record.solved,
            "Eval_Status": record.execution,
        }
    return [{"task_id": _get_published_id(problem), "variants": variants} for problem, variants in problems.items()]


def _get_published_id(problem: str) -> str | int:
    """Return the id of `problem` in its source benchmark. MBPP's ids are integers."""
    number = problem.removeprefix("mbpp/")
    return int(number) if number.isdecimal() else problem


def _build_summary_csv(agent_name: str, benchmark: str, records: Sequence[EpisodeRecord]) -> bytes:
    writer = csv.writer(buffer := StringIO())
    writer.writerow(_CSV_COLUMNS)
    for variant, scores in compute_variant_scores(records).items():
        rates = (rate and round(rate.value, 3) for rate in (scores.pass_at_1, scores.success_exec_rate))
        writer.writerow([*map(_escape_formula, (agent_name, benchmark, variant)), scores.samples, *rates])
    return buffer.getvalue().encode(errors="replace")


def _escape_formula(cell: str) -> str:
    """Prefix `cell` with a quote if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell
