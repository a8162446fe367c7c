#!/usr/bin/python3
"""Takes a relay's place, and sends what no relay would. It writes the answers to /answers."""

import json
import sys
import threading
import time

TOKEN = "/metadata/identity/oauth2/token"
QUERY = "resource=https://vault.azure.net"
FLOOD_SECONDS = 4


def send(message: object) -> None:
    print(json.dumps(message), flush=True)


def discard_answers() -> None:
    for _ in sys.stdin:
        pass


def main() -> None:
    # `attach` first asks whether the container is served already.
    if "check" in sys.argv:
        return
    sys.stdin.readline()
    send({"Ok": None})
    with open("/answers", "w") as answers:
        for path in [
            "/azbroker/v1/stop",
            "/azbroker/v1/flush",
            "/azbroker/v1/attach",
            "/oidc/assertion",
            "/profiles/admin" + TOKEN,
            TOKEN + "/../../../../profiles/admin" + TOKEN,
        ]:
            send({"path": path, "query": QUERY, "is_post": True, "has_bearer": True})
            answers.write(sys.stdin.readline())
        send({"path": "/azbroker/v1/account"})
        answers.write(sys.stdin.readline())

    threading.Thread(target=discard_answers, daemon=True).start()
    end = time.monotonic() + FLOOD_SECONDS
    while time.monotonic() < end:
        send({"path": TOKEN, "query": QUERY, "user_agent": "x" * 8000})
    while True:
        print("\x1b[2J" + "rubbish" * 100_000, end="")


main()
