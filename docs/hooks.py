"""What the site needs beyond mkdocs.yml.

The manual links to files outside docs/, such as the examples and the changelog. For the site, each
of those gets a page under repository/, and the link is redirected to it. A link to a file that does
not exist is left as it is, so that MkDocs reports it.
"""

import posixpath
import re
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
SESSION = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
LANGUAGES = {".c": "c", ".f90": "fortran", ".h": "c", ".py": "python", ".rs": "rust"}

#: The path in the repository that each page was made from.
sources: dict[str, str] = {}


def target_of(link: str, source: str) -> str | None:
    """The path in the repository that a link in this file leads to, if it exists."""
    target = posixpath.normpath(posixpath.join(posixpath.dirname(source), link))
    return target if not target.startswith("..") and (ROOT / target).exists() else None


def page_of(path: str) -> str:
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def markdown_of(path: str) -> str:
    """A folder becomes a list of its files, and source code a listing."""
    file = ROOT / path
    if file.is_dir():
        names = sorted(child.name for child in file.iterdir() if child.suffix in LANGUAGES)
        return f"# `{path}`\n\n" + "".join(f"- [{name}]({file.name}/{name})\n" for name in names)
    text = file.read_text("utf-8")
    if file.suffix == ".md":
        return text
    return f"# `{path}`\n\n`````{LANGUAGES.get(file.suffix.lower(), 'text')}\n{text}\n`````\n"


def has_links(path: str) -> bool:
    return path.endswith(".md") or (ROOT / path).is_dir()


def on_files(files: Files, config: MkDocsConfig) -> Files:
    sources.clear()
    sources.update({file.src_uri: f"docs/{file.src_uri}" for file in files.documentation_pages()})
    waiting = list(sources.values())
    while waiting:
        source = waiting.pop()
        for link in LINK.findall(markdown_of(source)) if has_links(source) else []:
            target = target_of(link, source)
            if target and not target.startswith("docs/") and page_of(target) not in sources:
                sources[page_of(target)] = target
                files.append(File.generated(config, page_of(target), content=markdown_of(target)))
                waiting.append(target)
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    source = sources[page.file.src_uri]

    def redirected(link: re.Match[str]) -> str:
        target = target_of(link[0], source)
        if target is None:
            return link[0]
        return posixpath.relpath(page_of(target), posixpath.dirname(page.file.src_uri) or ".")

    return LINK.sub(redirected, markdown) if has_links(source) else markdown


class FencedSessions(griffe.Extension):
    """Marks a docstring's `>>>` lines as code. Markdown would take them for nested quotations."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = SESSION.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
