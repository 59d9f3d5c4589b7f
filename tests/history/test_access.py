import pytest
from tests.history.serving import NO_SETTINGS, TOKENS, bundle, serving

READ, WRITE = TOKENS.values()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_by_default_it_is_on_loopback_and_answers_only_to_its_own_names(tmp_path):
    with serving(tmp_path) as server:
        assert server.url.startswith("http://127.0.0.1:")
        hosts = {"localhost:1": 200, "[::1]:1": 200, "other.example": 421, "localhost.other.example": 421}
        assert {host: server.http.get("/", headers={"Host": host}).status_code for host in hosts} == hosts
        assert server.put(bundle(1), headers={"Host": "other.example"}).status_code == 421


@pytest.mark.parametrize(
    ("option", "tokens"),
    [
        ("--host=0.0.0.0", {}),
        ("--host=", {}),
        ("--allow-host=evals.example", {}),
        ("--host=0.0.0.0", {"LIFTBENCH_READ_TOKEN": READ}),
        ("--host=0.0.0.0", TOKENS | {"LIFTBENCH_WRITE_TOKEN": "short"}),
        ("--host=0.0.0.0", dict.fromkeys(TOKENS, READ)),
    ],
)
def test_a_shared_server_will_not_start_without_two_good_tokens(cli, tmp_path, option, tokens):
    done = cli("serve", option, cwd=tmp_path, env=NO_SETTINGS | tokens, exit_code=2)
    assert "LIFTBENCH_WRITE_TOKEN" in done.stderr
    assert READ not in done.stderr


def test_each_token_opens_its_own_door(tmp_path):
    with serving(tmp_path, "--allow-host=Evals.Example", env=TOKENS) as server:
        for path in ("/", "/api/runs", "/skill", "/openapi.json"):
            codes = [server.http.get(path, headers=h).status_code for h in ({}, bearer(WRITE), bearer(READ))]
            assert codes == [401, 401, 200]
        assert [server.put(bundle(1), headers=h).status_code for h in ({}, bearer(READ), bearer(WRITE))] == [
            401,
            401,
            200,
        ]
        assert server.http.get("/", auth=("anyone", READ), headers={"Host": "evals.example"}).status_code == 200
        assert server.http.get("/", headers={"Authorization": b"Basic \xff!"}).status_code == 401
        assert server.http.get("/", headers=bearer(READ) | {"Host": "other.example"}).status_code == 421
