"""The packages that supply what a task imports. A name that is not listed is never guessed."""

import re
import sys
from collections.abc import Collection, Iterable

from envserver_coding.functions.snippet import parsed

_SAME_NAME = """
    aiohttp arrow blake3 cachetools chardet click cryptography django faker fastapi flask folium
    gensim geopandas geopy holidays httpx hypothesis jinja2 joblib jsonschema keras librosa lxml
    markdown matplotlib mechanize mock mpmath natsort networkx nltk numba numpy openpyxl packaging
    pandas plotly prettytable psutil pyarrow pydantic pyfakefs pyparsing pyquery pytesseract pytest
    pytz regex reportlab requests rsa scipy seaborn sendgrid setuptools shapely six sortedcontainers
    soundfile sqlalchemy statsmodels sympy tabulate tensorflow textblob texttable toml torch tqdm
    urllib3 werkzeug wordcloud wtforms xlrd xlsxwriter xlwt xmltodict freezegun
"""
PACKAGES = {name: name for name in _SAME_NAME.split()} | {
    "Crypto": "pycryptodome",
    "Levenshtein": "levenshtein",
    "PIL": "pillow",
    "PyPDF2": "pypdf2",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dns": "dnspython",
    "docx": "python-docx",
    "flask_login": "flask-login",
    "flask_mail": "flask-mail",
    "flask_restful": "flask-restful",
    "flask_wtf": "flask-wtf",
    "jwt": "pyjwt",
    "more_itertools": "more-itertools",
    "mpl_toolkits": "matplotlib",
    "pytest_asyncio": "pytest-asyncio",
    "pytest_mock": "pytest-mock",
    "python_http_client": "python-http-client",
    "requests_mock": "requests-mock",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "typing_extensions": "typing-extensions",
    "yaml": "pyyaml",
}
"""By import name."""

# Each distinct list becomes a layer of its own. So a task that needs one of the large packages gets
# them all, with the small ones that go with them, or that they import only when they are used.
LARGE = {"matplotlib", "pandas", "scikit-learn", "scipy", "seaborn", "statsmodels"}
_WITH_LARGE = """
    beautifulsoup4 faker folium geopy holidays lxml nltk numpy openpyxl pillow psutil pyquery pytz
    python-dateutil regex requests sympy textblob texttable wordcloud xlrd xlwt
"""
_ALSO_NEEDED = {
    "beautifulsoup4": "lxml",
    "gensim": "scipy",
    "geopandas": "pandas",
    "keras": "tensorflow",
    "librosa": "scipy",
    "opencv-python-headless": "numpy",
    "scikit-image": "scipy",
    "wordcloud": "matplotlib",
}
# The last releases before the changes that break code from 2023. None has wheels for Python 3.13.
_BOUNDS_OF_2023 = {
    "django": "<5",
    "geopandas": "<1",
    "matplotlib": "<3.8",
    "nltk": "<3.8.2",
    "numpy": "<2",
    "pandas": "<2.2",
    "python-dateutil": "<3",
    "scikit-learn": "<1.4",
    "scipy": "<1.12",
    "seaborn": "<0.14",
    "statsmodels": "<0.15",
}
_IMPORT = re.compile(r"\b(?:from +(\w+)[\w.]* +import\b|import +(\w[\w., ]*))")
# pytest's own fixtures and hooks need no import.
_FOR_PYTEST = {
    "pytest": re.compile(
        r"\bdef (?:(?:setup|teardown)_(?:module|function|class)\(|test\w*\([^)]{0,200}?\b"
        r"(?:capsys|capfd|caplog|monkeypatch|tmp_path|tmpdir|recwarn|mocker)\b)|\bpytest\.main\("
    ),
    "pytest_asyncio": re.compile(r"\bmark\.asyncio\b"),
    "pytest_mock": re.compile(r"\bmocker\."),
}
_PROVIDED = {*sys.stdlib_module_names, "solution", "__main__"}


def libraries_in(source: str) -> set[str]:
    """The modules that it cannot do without, apart from Python's own."""
    # Parsing takes far longer than this look, which finds none in most tasks.
    named = (
        [module] if module else [each.strip().partition(" ")[0] for each in listed.split(",")]
        for module, listed in _IMPORT.findall(source)
    )
    if all(name.partition(".")[0] in _PROVIDED for names in named for name in names):
        return set()
    snippet = parsed(source)
    return snippet.required_modules() - _PROVIDED if snippet else set()


def libraries_for_tests(tests: str) -> set[str]:
    """Those for running the tests, too."""
    return libraries_in(tests) | {name for name, sign in _FOR_PYTEST.items() if sign.search(tests)}


def packages_for(libraries: Collection[str], *, as_of_2023: bool = False) -> tuple[str, ...]:
    """For `Task.packages`. All of the libraries must be in `PACKAGES`."""
    names = {PACKAGES[library] for library in libraries}
    names |= {_ALSO_NEEDED[name] for name in names & _ALSO_NEEDED.keys()}
    if names & LARGE:
        names.update(LARGE, _WITH_LARGE.split())
    bounds = _BOUNDS_OF_2023 if as_of_2023 and sys.version_info < (3, 13) else {}
    return tuple(name + bounds.get(name, "") for name in sorted(names))


def unknown_among(libraries: Iterable[str]) -> list[str]:
    return sorted(set(libraries) - PACKAGES.keys())
