import pytest

from bugforge_env.agents.dqn.network import NetworkShape
from bugforge_env.errors import InputError
from bugforge_env.evaluation import evaluate, resume
from bugforge_env.fix_actions import CLASSIC

pytestmark = pytest.mark.usefixtures("skip_plot")


@pytest.fixture
def encoder(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.WordLevel({"[PAD]": 0, "[UNK]": 1}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(tmp_path / "encoder")
    config = BertConfig(vocab_size=2, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    BertModel(config).save_pretrained(tmp_path / "encoder")
    return str(tmp_path / "encoder")


def test_policy_runs_in_workers_and_resume_rejects_changed_weights(tasks, tmp_path, save_random_policy):
    policy_path = save_random_policy(tmp_path / "trained" / "best")
    run = evaluate(policy_path, tasks[:1], workers=2, out=tmp_path / "run")
    assert resume(run.folder, tasks=tasks[:1]).records["trained/best", "solved"].fixed
    save_random_policy(policy_path, seed=1)
    with pytest.raises(InputError, match="trained/best has changed"):
        resume(run.folder, tasks=tasks[:1])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"view": "classic"}, "uses the view slots"), ({"encoder": "codebert"}, "uses no encoder")],
)
def test_option_that_conflicts_with_a_policy_is_rejected(tasks, tmp_path, save_random_policy, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(save_random_policy(tmp_path / "policy"), tasks, out=tmp_path / "run", **options)


def test_random_agent_in_the_classic_view_uses_the_encoder_of_the_policy(tasks, tmp_path, save_random_policy, encoder):
    shape = NetworkShape(hidden_size=4, classic_input_size=8 + 3, classic_action_count=len(CLASSIC))
    path = save_random_policy(tmp_path / "policy", shape=shape, view="classic", operators=CLASSIC, encoder=encoder)
    run = evaluate([path, "random"], tasks[:1], view="classic", device="cpu", max_runs=5, out=tmp_path / "run")
    assert run.config.agents["random"].env_options == {"view": "classic", "encoder": encoder, "device": "cpu"}
    records = resume(run.folder, tasks=tasks[:1]).records.values()
    assert len(records) == 2
    for record in records:
        assert {step.edit.operator for step in record.steps} <= set(CLASSIC)
