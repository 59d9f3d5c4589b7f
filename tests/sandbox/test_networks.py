from harbor.models.task.config import NetworkPolicy
from tests.conformance.bench import NO_NETWORK, sh
from tests.sandbox.outside import fetch, internet

PUBLIC = NetworkPolicy(network_mode="public")
LISTED = NetworkPolicy(network_mode="allowlist", allowed_hosts=["listed.test", "*.wild.test", "127.0.0.1"])
# As an agent would that remembers the proxy's address from an earlier phase.
INSISTING = {"http_proxy": "http://127.0.0.1:8791"}


async def reached(sandbox, *hosts):
    results = [await sandbox.exec(fetch(f"http://{host}/"), env=INSISTING) for host in hosts]
    return [host for host, result in zip(hosts, results, strict=True) if result.stdout == "outside\n"]


async def test_a_public_sandbox_gets_out_through_the_operators_proxy_without_its_password(bench, monkeypatch):
    async with internet(monkeypatch) as (wiring, asked), bench.sandbox(policy=PUBLIC, wiring=wiring) as sandbox:
        assert await sh(sandbox, fetch("http://any.test/page")) == "outside"
        assert "proxy-password" not in await sh(sandbox, "env")
        assert "BEGIN CERTIFICATE" in await sh(sandbox, "cat $SSL_CERT_FILE")
    assert asked == ["http://any.test/page"]


async def test_the_policy_holds_and_can_change_between_phases(bench, monkeypatch):
    hosts = ("listed.test", "a.wild.test", "other.test")
    async with (
        internet(monkeypatch) as (wiring, asked),
        bench.sandbox(later=[LISTED, PUBLIC], wiring=wiring) as sandbox,
    ):
        for policy, expected in ((NO_NETWORK, 0), (LISTED, 2), (PUBLIC, 3), (NO_NETWORK, 0)):
            await sandbox.set_network_policy(policy)
            assert await reached(sandbox, *hosts) == list(hosts[:expected])
    assert len(asked) == 5


async def test_the_sandbox_has_no_interface_but_its_own_loopback(bench):
    async with bench.sandbox(policy=PUBLIC) as sandbox:
        assert await sh(sandbox, "python3 -c 'import socket; print(socket.if_nameindex())'") == "[(1, 'lo')]"
