"""Reports as self-contained pages: inline SVG and CSS, no script and no network."""
