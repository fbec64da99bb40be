"""An OpenID Connect provider and the parts of GitHub that sign-in uses, on loopback.

GitHub's side follows its docs: a failed exchange is a 200 with an error, the token is form-encoded unless JSON is
accepted, and lists come in pages named by a Link header. A refresh token works once, and ends its access token.
"""

import base64
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc import jwt
from joserfc.jwk import RSAKey


class MockProviders:
    """`user` is who is signed in there: OIDC claims, or GitHub's user with its `orgs`. None declines.

    A user's other keys choose how the provider treats them:

    - `error`: the parameters with which the authorization fails.
    - `userinfo`: what that endpoint says beyond `sub`, or the status with which it fails.
    - `auth_method`: the only way in which the client may send its secret. Default: `client_secret_basic`.
    - `expiring`: GitHub gives 8-hour tokens, with refresh tokens.
    - `api_answer`: the status, message and headers with which GitHub's API answers instead.
    - `on_grant`: called before the token endpoint answers. If it returns a status, the answer is lost behind that.
    """

    def __enter__(self):
        self.user, self.down, self.codes, self.tokens = None, False, {}, {}
        self.refresh_tokens, self.refused_refreshes, self.discovery = {}, [], {}
        self.key = RSAKey.generate_key(2048, auto_kid=True)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock, self.url = self, f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()

    def expire_tokens(self, user):
        for token in [token for token, holder in self.tokens.items() if holder is user]:
            del self.tokens[token]

    def revoke_app(self, user):
        self.expire_tokens(user)
        for token in [token for token, (holder, _) in self.refresh_tokens.items() if holder is user]:
            del self.refresh_tokens[token]

    @property
    def settings(self):
        clients = {f"{name}_client_{part}": part for name in ("github", "oidc") for part in ("id", "secret")}
        return clients | {"oidc_issuer": self.url, "github_url": self.url, "github_api_url": f"{self.url}/api"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mock, url = self.server.mock, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        user = mock.tokens.get(self.headers.get("Authorization", "").removeprefix("Bearer "))
        if mock.down:
            self.reply({}, 502)
        elif url.path == "/.well-known/openid-configuration":
            endpoints = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            endpoints["userinfo_endpoint"] = "userinfo"
            addresses = {name: f"{mock.url}/{path}" for name, path in endpoints.items()}
            self.reply({"issuer": mock.url} | addresses | mock.discovery)
        elif url.path == "/keys":
            self.reply({"keys": [mock.key.as_dict(private=False)]})
        elif url.path in ("/authorize", "/login/oauth/authorize"):
            mock.codes[code := secrets.token_hex()] = (mock.user, query)
            answer = mock.user.get("error", {"code": code}) if mock.user else {"error": "access_denied"}
            self.reply({}, 302, Location=f"{query['redirect_uri']}?{urlencode(answer | {'state': query['state']})}")
        elif not user:
            self.reply({"message": "Bad credentials"}, 401)
        elif url.path == "/userinfo":
            userinfo = user.get("userinfo", {})
            self.reply({}, userinfo) if isinstance(userinfo, int) else self.reply({"sub": user["sub"]} | userinfo)
        elif user.get("api_answer"):
            status, message, headers = user["api_answer"]
            self.reply({"message": message}, status, **headers)
        elif url.path == "/api/user":
            self.reply({"id": user["id"], "login": user["login"], "name": None})
        else:
            assert url.path == "/api/user/memberships/orgs"
            states = [(name, "active") for name in user["orgs"]] + [
                (name, "pending") for name in user.get("invited", [])
            ]
            listed = [
                {"state": state, "organization": {"login": name}}
                for name, state in states
                if state == query.get("state", state)
            ]
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            following = f'<{mock.url}{url.path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
            self.reply(
                listed[size * (page - 1) : size * page], **({"Link": following} if size * page < len(listed) else {})
            )

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.server.mock.down:
            self.reply({}, 502)
        elif self.path == "/token":
            self.grant_oidc_tokens(form)
        else:
            self.grant_github_tokens(form)

    def redeem_code(self, form):
        user, asked = self.server.mock.codes.pop(form["code"], (None, {}))
        is_valid = user and create_s256_code_challenge(form["code_verifier"]) == asked["code_challenge"]
        return (user, asked) if is_valid else (None, {})

    def new_access_token(self, user):
        self.server.mock.tokens[token := secrets.token_hex()] = user
        return {"access_token": token, "token_type": "bearer"}

    def grant_oidc_tokens(self, form):
        mock, (user, asked) = self.server.mock, self.redeem_code(form)
        if not user:
            return self.reply({"error": "invalid_grant"}, 400)
        used = {
            "client_secret_basic": self.headers.get("Authorization")
            == f"Basic {base64.b64encode(b'id:secret').decode()}",
            "client_secret_post": form.get("client_secret") == "secret",
        }
        if not used[user.get("auth_method", "client_secret_basic")]:
            return self.reply({"error": "invalid_client"}, 401)
        now = int(time.time())
        claims = {"iss": mock.url, "aud": "id", "iat": now, "exp": now + 60, "nonce": asked["nonce"]}
        claims |= {name: value for name, value in user.items() if name not in ("userinfo", "auth_method")}
        id_token = jwt.encode({"alg": "RS256", "kid": mock.key.kid}, claims, mock.key)
        return self.reply(self.new_access_token(user) | {"id_token": id_token})

    def grant_github_tokens(self, form):
        mock = self.server.mock
        assert form["client_secret"] == "secret"
        if form["grant_type"] == "refresh_token":
            user, old_token = mock.refresh_tokens.pop(form["refresh_token"], (None, None))
            mock.tokens.pop(old_token, None)
            if not user:
                mock.refused_refreshes.append(form["refresh_token"])
                return self.reply({"error": "bad_refresh_token"})
        else:
            user, asked = self.redeem_code(form)
            if not user:
                return self.reply({"error": "bad_verification_code"})
            assert "read:org" in asked["scope"]
        answer = self.new_access_token(user)
        if user.get("expiring"):
            mock.refresh_tokens[refresh_token := f"ghr_{secrets.token_hex()}"] = (user, answer["access_token"])
            answer |= {"expires_in": 28_800, "refresh_token": refresh_token, "refresh_token_expires_in": 15_897_600}
        if user.get("on_grant") and (status := user["on_grant"]()):
            return self.reply({}, status)
        return self.reply(answer if "application/json" in self.headers.get("Accept", "") else urlencode(answer))

    def reply(self, body, status=200, **headers):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
