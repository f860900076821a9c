"""Optional dependencies."""

from importlib.util import find_spec

from teamnb.domain.errors import SetupError


def require_extra(extra: str, feature: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise SetupError(
            f'{feature} needs {" and ".join(missing)}. In your checkout of teamnb, run: pip install ".[{extra}]"'
        )
