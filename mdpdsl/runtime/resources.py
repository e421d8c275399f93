"""Files that ship with the package."""

from pathlib import Path

from mdpdsl.runtime.errors import MdpError, did_you_mean


def folder(name: str) -> Path:
    """A wheel holds `grammar` and `models` inside the package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def example_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder("models").glob("*.mdp"))}


def example_path(name: str) -> Path:
    paths = example_paths()
    if name.removesuffix(".mdp") not in paths:
        hint = did_you_mean(name, paths, "`mdpdsl examples` lists them")
        raise MdpError(f"there is no bundled model {name}", hint=hint)
    return paths[name.removesuffix(".mdp")]
