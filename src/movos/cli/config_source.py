"""Config folders whose files may have a comment, `---` or Notepad's byte-order mark above `# @package _global_`.

Hydra's own reader misses the line there. Its plugins go along to the workers of every launcher.
"""

import re
import sys
from itertools import pairwise
from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf


def register_config_source() -> None:
    for plugin in (ConfigFolder, ConfigFolders):
        Plugins.instance().register(plugin)


class ConfigFolder(ConfigSource):
    @staticmethod
    def scheme() -> str:
        return "folder"

    def load_config(self, config_path: str) -> ConfigResult:
        file = self._file(config_path)
        header = re.search(r"^[ \t]*#[ \t]*@package[ \t]+(\S+)", file.read_text("utf-8-sig"), re.MULTILINE)
        return ConfigResult(self.provider, self.full_path(), OmegaConf.load(file), {"package": header and header[1]})

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        entries = [path for path in Path(self.path, config_path).iterdir() if path.name != "__pycache__"]
        groups = [path.name for path in entries if path.is_dir() and results_filter != ObjectType.CONFIG]
        configs = [path.stem for path in entries if path.suffix == ".yaml" and results_filter != ObjectType.GROUP]
        return sorted({*groups, *configs})

    def _file(self, config_path: str) -> Path:
        return Path(self.path, config_path.removesuffix(".yaml") + ".yaml")


class ConfigFolders(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        """Hydra adds the command line's folders after these, so it finds each file here first."""
        for element in search_path.get_path():
            if element.provider == "main" and "://" not in str(element.path):
                element.path = f"folder://{element.path}"
        for folder in _given_folders():
            if Path(folder).is_dir():
                search_path.append("command-line", f"folder://{Path(folder).absolute()}")


def _given_folders() -> list[str]:
    words = [word for each in sys.argv[1:] for word in (each.split("=", 1) if each.startswith("-") else [each])]
    folders = [value for option, value in pairwise(words) if option in {"--config-dir", "-cd"}]
    for word in words:
        if word.startswith("hydra.searchpath=["):
            paths = OverridesParser.create().parse_override(word).value()
            folders += [str(path).removeprefix("file://") for path in paths]  # type: ignore[union-attr]
    return folders
