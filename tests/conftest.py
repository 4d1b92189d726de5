import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Keep tests away from the user's own state, keys and agent."""
    home = tmp_path_factory.mktemp("home")
    for name in ("HOME", "USERPROFILE", "XDG_STATE_HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(home))
    for name in ("SSH_AUTH_SOCK", "BUNDLEFMT_STATE_DIR", "BUNDLEFMT_PASSPHRASE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["pure", "fast"])
def backend(request, monkeypatch):
    """Run a test on the pure core, and again on the native packages."""
    import needs

    if request.param == "fast":
        needs.module("blake3")
        needs.module("cryptography")
    monkeypatch.setenv("BUNDLEFMT_BACKEND", "pure" if request.param == "pure" else "auto")
    return request.param
