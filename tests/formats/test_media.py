import base64
import io
import struct
import wave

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


def image(data, **fields):
    url = f"data:image/webp;base64,{base64.encodebytes(data).decode()}"
    return {"type": "image_url", "image_url": {"url": url, **fields}}


def test_an_image_is_counted_by_its_pixels_wherever_its_header_is():
    lossless = b"RIFF\0\0\0\0WEBPVP8L\0\0\0\0\x2f" + struct.pack("<I", 1499 | 999 << 14) + bytes(9)
    preview = (b"\xff\xe1\xff\xff" + bytes(0xFFFD)) * 4
    photograph = b"\xff\xd8" + preview + b"\xff\xc0\0\x11\x08" + struct.pack(">HH", 1000, 1500) + bytes(9)
    assert tokens_of(image(lossless)) == tokens_of(image(photograph)) == 2_000
    assert tokens_of(image(lossless, detail="low")) < 400


def test_a_text_file_is_counted_by_its_text_and_a_recording_by_its_length():
    table = base64.b64encode(b"12,plum,0.40\n" * 3_000).decode()
    assert tokens_of({"type": "file", "file": {"file_data": f"data:text/csv;base64,{table}"}}) > 10_000
    for rate in (8_000, 44_100):
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((1, 2, rate, 0, "NONE", ""))
            writer.writeframes(bytes(2 * rate * 10))
        sound = {"type": "input_audio", "input_audio": {"data": base64.b64encode(file.getvalue()).decode()}}
        assert tokens_of(sound) == 321
