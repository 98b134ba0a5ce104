from tools.pages.figures import FIGURES
from tools.pages.splice import PAGES, spliced

for page in PAGES:
    if (text := spliced(page)) != page.read_text("utf-8"):
        page.write_text(text, "utf-8")
        print(f"updated {page.name}")
for figure in FIGURES:
    if figure.is_stale():
        figure.redraw()
        print(f"redrew {figure.path.name}")
