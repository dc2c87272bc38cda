"""The headings of each project's issue templates, and which parts of a report go under them.

What the person who files it must vouch for, such as having searched the tracker, is left to them.
"""

from difftest.findings.entry import MISSING_FEATURE

Template = dict[str, str]

_DESCRIPTION = "{summary}\n\n{when}\n\n{cause}"
_EVERYTHING = "{summary}\n\n{script}\n\n{actual}\n\n{traceback}\n\n{expected}\n\n{when}\n\n{cause}"
_PLAIN = {
    "Description": "{summary}",
    "Steps to reproduce": "{script}",
    "Expected behavior": "{expected}",
    "Actual behavior": "{actual}\n\n{traceback}",
    "When it happens": "{when}",
    "Cause": "{cause}",
    "Environment": "{environment}",
}
_BUGS = {
    "PyTorch": {"🐛 Describe the bug": _EVERYTHING, "Versions": "{environment}"},
    "TVM": {
        "Expected behavior": "{expected}",
        "Actual behavior": "{summary}\n\n{actual}\n\n{traceback}\n\n{when}\n\n{cause}",
        "Environment": "{environment}",
        "Steps to reproduce": "{script}",
        "Triage": "* needs-triage",
    },
    "ONNX": {
        "Is the issue related to model conversion?": "No. It is in the reference implementation.",
        "Describe the bug": "{summary}\n\n{actual}\n\n{traceback}",
        "System information": "{environment}",
        "Reproduction instructions": "{script}",
        "Expected behavior": "{expected}",
        "Notes": "{when}\n\n{cause}",
    },
    "ONNX Runtime": {
        "Describe the issue": "{summary}\n\n{actual}\n\n{traceback}\n\n{expected}\n\n{when}\n\n{cause}",
        "To reproduce": "{script}\n\n{environment}",
        "Platform": "{platform}",
        "OS Version": "{system}",
        "ONNX Runtime Installation": "{installation}",
        "ONNX Runtime Version or Commit ID": "{version}",
        "ONNX Runtime API": "Python",
        "Architecture": "{machine}",
        "Execution Provider": "Default CPU",
    },
    "OpenVINO": {
        "OpenVINO Version": "{version}",
        "Operating System": "{system}",
        "Device used for inference": "CPU",
        "Framework": "{framework}",
        "Model used": "{model}",
        "Issue description": "{summary}\n\n{expected}\n\n{when}\n\n{cause}",
        "Step-by-step reproduction": "{script}\n\n{traceback}\n\n{environment}",
        "Relevant log output": "{actual}",
    },
    "onnx2tf": {
        "Issue Type": "Others",
        "onnx2tf version number": "{version}",
        "Download URL for ONNX": "{model}",
        "Parameter Replacement JSON": "None is used.",
        "Description": _EVERYTHING + "\n\n{environment}",
    },
    "Keras": {
        "System information": "{environment}",
        "Describe the problem": _DESCRIPTION,
        "Describe the current behavior": "{actual}\n\n{traceback}",
        "Describe the expected behavior": "{expected}",
        "Standalone code to reproduce the issue": "{script}",
    },
    "TensorFlow": {
        "1. System information": "{environment}",
        "2. Code": "{script}",
        "3. Failure after conversion": "{summary}\n\n{actual}\n\n{expected}",
        "5. (optional) Any other info / logs": "{when}\n\n{cause}\n\n{traceback}",
    },
}
_REQUESTS = {
    "PyTorch": {"🚀 The feature, motivation and pitch": _EVERYTHING, "Additional context": "{environment}"},
    "OpenVINO": {
        "Request Description": _EVERYTHING + "\n\n{environment}",
    },
}


def template_of(project: str, label: str) -> Template:
    """A project without one, such as RETURNN or a user's own, gets the usual headings."""
    return (_REQUESTS.get(project) if label == MISSING_FEATURE else None) or _BUGS.get(project, _PLAIN)
