"""Front matter, comments and imports: python fuzz/audit.py -max_total_time=180"""

import sys

import atheris

with atheris.instrument_imports(include=["elbowroom.audit", "markdown_it"]):
    import markdown_it  # noqa: F401 (the audit imports it late, when it would not be instrumented)

    from elbowroom.audit import markdown
    from elbowroom.audit.markdown import parse_document

_OPENINGS = ("", "---\n", "---\nname: a\ndescription: ")


def check(data: bytes) -> None:
    head, _, rest = data[1:].decode("utf-8", "replace").partition("\1")
    text = f"{_OPENINGS[data[0] % 3] if data else ''}{head}\n---\n{rest}"
    document = parse_document(text)
    assert text.endswith(document.body)
    for key in document.fields:
        assert isinstance(document.text(key), str)
        assert all(isinstance(item, str) for item in document.texts(key))
    if "\r" not in text and "\ufeff" not in text:
        saved_on_windows = parse_document("\ufeff" + text.replace("\n", "\r\n"))
        assert saved_on_windows.problem or saved_on_windows.fields.keys() == document.fields.keys()
    assert len(markdown.without_comments(rest)) <= len(rest)
    assert all(markdown.imports(rest))
    assert sum(len(part) for _, part in markdown.sections(rest)) <= len(rest)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
