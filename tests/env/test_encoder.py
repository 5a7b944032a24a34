"""The frozen encoder."""

import gymnasium as gym
import numpy as np
import pytest

from bugforge_env import DebuggerEnv
from bugforge_env.env.encoder import EDIT_WIDTH, Encoder, load_encoder
from bugforge_env.errors import InputError


def test_long_program_is_encoded_completely_in_windows(tiny_encoder):
    code = "".join(f"value_{n} = {n}\n" for n in range(150))
    encoder = load_encoder(tiny_encoder)
    original, changed = encoder.encode(code), encoder.encode(code[:-2] + "X\n")
    assert len(original.starts) > 1024
    assert original.starts[-1] == len(code) - 1
    assert (np.diff(original.starts) > 0).all()
    spans = np.array([[0, 5], [len(code) - 2, len(code) - 1]])
    assert (original.pool_spans(spans) != changed.pool_spans(spans)).any(axis=1).tolist() == [False, True]


def test_batch_encodings_equal_single_encodings_and_are_cached(tiny_encoder):
    codes = ["x = 1\n", "", "def f(a):\n    return '<s>é' * a\n" * 30]
    encoder = Encoder(tiny_encoder, "cpu")
    batch = encoder.encode_many(codes)
    for code, encoding in zip(codes, batch, strict=True):
        single_encoding = load_encoder(tiny_encoder).encode(code)
        np.testing.assert_allclose(encoding.summary, single_encoding.summary, atol=1e-4)
        np.testing.assert_allclose(encoding.tokens, single_encoding.tokens, atol=1e-2)
        assert encoder.encode(code) is encoding


def test_unloadable_model_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="could not be loaded"):
        DebuggerEnv(encoder=str(tmp_path))


def test_unknown_device_is_an_input_error(tiny_encoder):
    with pytest.raises(InputError, match="abacus"):
        DebuggerEnv(encoder=tiny_encoder, device="abacus")


def test_pretrained_model_serves_both_discrete_views():
    name = "FacebookAI/roberta-base"  # CodeBERT's architecture and tokenizer, and on more mirrors
    try:
        load_encoder(name, "cpu")
    except InputError as error:
        pytest.skip(str(error))
    with gym.make("BugForge/Classic-v0", encoder=name) as env:
        assert env.reset(seed=0)[0].shape == (771,)
    with gym.make("BugForge/Debugger-v0", encoder=name, slots=8) as env:
        vectors = env.reset(seed=0)[0]["vectors"].reshape(8, EDIT_WIDTH)
    assert vectors.std(axis=0).mean() > 0.01
