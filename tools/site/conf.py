"""Sphinx's settings."""

project = html_title = "steplaw"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 4
default_role = "literal"
smartquotes = False  # it would make a dash of a flag's two hyphens
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
python_use_unqualified_type_names = True
maximum_signature_line_length = 100
html_theme = "furo"
html_show_copyright = html_copy_source = False
html_static_path, html_css_files = ["static"], ["site.css"]
