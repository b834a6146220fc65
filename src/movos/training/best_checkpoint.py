import shutil
from pathlib import Path
from typing import Any

from pytorch_lightning.callbacks import ModelCheckpoint

from movos.files import replacing


class BestCheckpoint(ModelCheckpoint):
    """Keeps `best.ckpt`, by J&F on the held-out videos. Lightning's own forgets it on resuming in a new folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__(
            folder, "best", monitor="val/JF", mode="max", save_on_train_epoch_end=False, enable_version_counter=False
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        earlier, own = Path(state_dict["best_model_path"]), Path(str(self.dirpath)) / "best.ckpt"
        if earlier.is_file():
            with replacing(own) as scratch:
                shutil.copyfile(earlier, scratch)
            self.best_model_path = self.kth_best_model_path = str(own)
            self.best_model_score = self.kth_value = state_dict["best_model_score"]
            self.best_k_models = {str(own): self.kth_value}
