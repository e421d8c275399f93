"""Strict JSON."""

from typing import Any

import orjson

from mdpdsl.report.document import Options


def write(record: dict[str, Any], options: Options) -> str:
    # An action is a subclass of str, which orjson takes as a key only with this option.
    return orjson.dumps(
        record, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    ).decode()
