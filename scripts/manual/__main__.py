from scripts.manual.pages import PAGES, with_fresh_tables

for page in PAGES:
    page.write_text(with_fresh_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
