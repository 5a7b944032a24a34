"""An encoder that needs no download, for the tests and checks."""

from pathlib import Path


def save_small_encoder(output_directory: Path) -> None:
    """Save an untrained model with RoBERTa's architecture and a single-byte tokenizer to `output_directory`."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from tokenizers.processors import RobertaProcessing
    from transformers import PreTrainedTokenizerFast, RobertaConfig, RobertaModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([""], special_tokens=["<s>", "<pad>", "</s>"], show_progress=False)
    tokenizer.post_processor = RobertaProcessing(("</s>", 2), ("<s>", 0))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer._tokenizer, pad_token="<pad>").save_pretrained(output_directory)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    RobertaModel(RobertaConfig(vocab_size=300, max_position_embeddings=514, **sizes)).save_pretrained(output_directory)
