"""What the examples on pretrained models share. They need `pip install '.[models]'`."""

import sys

from huggingface_hub import hf_hub_download


def download(model, name):
    """Return the path of a model's file on the Hugging Face Hub. Only the first call needs the network."""
    try:
        return hf_hub_download(model, name)
    except OSError as error:
        sys.exit(
            f"Could not download {name} of {model}, and it is not in the cache. The first run needs a connection to "
            f"the Hugging Face Hub, with HF_HUB_OFFLINE unset.\n({type(error).__name__}: {error})"
        )
