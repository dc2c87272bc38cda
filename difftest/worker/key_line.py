"""The one line of an error's message that says what is wrong."""

import re

_WIDTH = 300
_COMPLAINT = re.compile(
    r"\b(not|no|cannot|can't|must|should|requires?|fail\w*|un(able|expected|known|defined|supported)"
    r"|in(valid|consistent|compatible)|mismatch\w*|missing|expected)\b",
    re.IGNORECASE,
)
_CONTEXT = re.compile(r"(while|when|during|in|at) ", re.IGNORECASE)  # such a line says where, and not what
_BULLET = re.compile(r"^[-*]+ ")
_BRACKETS = re.compile(r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_SENTENCE_WIDTH = 200
_DUMP_WIDTH = 60  # brackets that hold more are a dump of some object


def without_dumps(text: str) -> str:
    """They differ from case to case, and would drown the words that do not."""
    if len(text) <= _SENTENCE_WIDTH:
        return text
    return _BRACKETS.sub(lambda dump: dump[0] if len(dump[0]) < _DUMP_WIDTH else "(...)", text[: 20 * _WIDTH])


def key_line(message: str) -> str:
    """The first line, unless that only introduces others. Then the last complaint is the innermost."""
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    if not lines:
        return ""
    line = lines[0]
    if "Caused by:" in lines[:-1]:  # a chain of causes, numbered from the outermost
        line = re.sub(r"^\d+: ", "", lines[-1])
    elif line.endswith(":"):
        statements = [line for line in lines if not line.endswith(":")]
        # Items of a list are summaries or advice.
        complaints = [line for line in statements if _COMPLAINT.search(line) and not _BULLET.match(line)]
        causes = [line for line in statements if not _CONTEXT.match(line)]
        line = _BULLET.sub("", (complaints or causes or statements or lines)[-1])
    if len(line) > _WIDTH:
        line = without_dumps(line)
    if len(line) <= _WIDTH:
        return line
    return f"{line[: _WIDTH // 3].rpartition(' ')[0]} [...] {line[-2 * _WIDTH // 3 :].split(' ', 1)[-1]}"
