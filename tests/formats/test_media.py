import base64
import io

import pypdf

from elbowroom.formats import read_messages


def pdf(pages):
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(612, 792)
    writer.write(file)
    return file.getvalue()


def document(data):
    source = {"type": "base64", "media_type": "application/pdf", "data": base64.b64encode(data).decode()}
    return {"type": "document", "source": source}


def tokens_of(block):
    return read_messages({"messages": [{"role": "user", "content": [block]}]})[0].parts[0].tokens


def test_a_pdf_is_counted_by_its_pages_and_a_damaged_one_by_its_size():
    page = tokens_of(document(pdf(1)))
    assert tokens_of(document(pdf(7) + b"% /Type /Page\n")) == 7 * page
    assert tokens_of(document(pdf(7)[:200])) == page
