"""Strict JSON."""

from typing import Any

import orjson

from mdpdsl.report.document import Options


def write(record: dict[str, Any], options: Options) -> str:
    return orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY).decode()
