"""The client's methods for tokens."""

from sqi.client.calls import Calls
from sqi.client.lookup import pick
from sqi.client.transport import encode, segment
from sqi.protocol.api import NewToken, Token


class TokenCalls(Calls):
    def create_token(
        self,
        role: str,
        *,
        name: str = "",
        expires_in_seconds: int | None = None,
        if_name_taken: str = "share",
    ) -> NewToken:
        """`if_name_taken` may also be "refuse", or "replace" to revoke the name's other tokens."""
        name = name.encode(errors="replace").decode()
        request = {"role": role, "name": name, "expires_in_seconds": expires_in_seconds}
        request["if_name_taken"] = if_name_taken
        answer = self._api.send("POST", "/tokens", body=encode(request))
        return self._api.decode(answer, NewToken)

    def tokens(self) -> list[Token]:
        return self._api.get("/tokens", list[Token])

    def find_token(self, name_or_id_prefix: str) -> Token:
        """A name means the token that has replaced the earlier ones of that name."""
        tokens, name = self.tokens(), name_or_id_prefix.strip().casefold()
        present = [it for it in tokens if it.name.casefold() == name and not it.revoked_at]
        return pick("token", name_or_id_prefix, present or tokens)

    def revoke_token(self, token_id: str) -> None:
        self._api.send("DELETE", f"/tokens/{segment(token_id)}")
