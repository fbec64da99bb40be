"""Credentials that their prefix gives away.

Most prefixes are those in the rule set of gitleaks (github.com/gitleaks/gitleaks, MIT licence, commit b58d3f10).
Lengths are looser here, because issuers change them and a transcript may show only the start of a key.
"""

_BEFORE_LETTERS_AND_DIGITS = r"""
    gh[pousr]_ sk- [sr]k_(?:live|test|prod)_ whsec_ sm_(?:aat|pat|sat)_ LTAI
"""
_BEFORE_LONG_LETTERS_AND_DIGITS = r"""
    npm_ hf_ api_org_ gsk_ r8_ xai- pplx- lin_(?:api|oauth)_ sbp_ ntn_ do[opr]_v1_ shp(?:at|ca|pa|ss)_ p8e- AKCp cmVmd
    CLOJARS_ EZ[AT]K ico- pnu_ pul- rdme_ rubygems_ shippo_(?:live|test)_ EAA[AMC] s-s4t2(?:ud|af)- csk- bkua_ napi_
    ph[xs]_ nfp_ vc[kpiar]_ rpa_ sbp_oauth_
"""
_BEFORE_ANY_WORD = r"""
    github_pat_ sk-(?:ant|proj|svcacct|admin|or|lf)- ya29\. GOCSPX- pypi-AgE hv[sbr]\. dckr_[po]at_ glsa_ glc_
    sntry[su]_ ATATT3 ATCTT3 tskey-[a-z]+- PMAK- dp\.(?:pt|ct|sa|st\.[\w-]+)\. sb_secret_ ops_eyJ duffel_(?:test|live)_
    FLWSECK(?:_TEST)?- fo1_ fm[12][ar]?_ fio-u- GR1348941 HRKU- sha256~ pscale_(?:tkn|oauth|pw)_ tk-us- xkeysib- sgp_
    sq0(?:atp|csp)- lsv2_(?:pt|sk)_ tvly- nvapi- pcsk_ figd_ wandb_v1_ CCIPAT_ NRAK- pat-(?:na|eu)1-
    tr_(?:dev|prod|pat)_
"""


def _any_of(prefixes: str) -> str:
    return f"(?:{'|'.join(prefixes.split())})"


KNOWN_FORMATS = "|".join(
    (
        _any_of(_BEFORE_ANY_WORD) + r"[\w=+/-]{20,}",
        _any_of(_BEFORE_LONG_LETTERS_AND_DIGITS) + r"[A-Za-z0-9]{30,}",
        _any_of(_BEFORE_LETTERS_AND_DIGITS) + r"[A-Za-z0-9]{16,}",
        r"gl(?:pat|ptt|rt|dt|oas|cbt|ffct|ft|imt|agent|soat)-[\w.-]{19,}[\w-]",
        r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",
        r"(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/=]{40,}",
        r"(?:xoxe\.)?(?:xox[abcdeoprs]|xapp)-[A-Za-z0-9-]{10,}",
        r"AIza[\w-]{30,}",
        r"SG\.[\w-]{16,}\.[\w-]{16,}",
        r"(?:SK|dapi|fc-|key-)[0-9a-f]{32}\b",
        r"re_[A-Za-z0-9]{8}_[A-Za-z0-9]{24}\b",
        r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
        r"A3-[A-Z0-9]{6}-[A-Z0-9-]{29,}",
        r"API-[A-Z0-9]{26,}",
        r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}",
        r"[ps]at\.[\w-]{22}\.\w{24}\.\w{20}",
        r"dt0c01\.\w{24}\.\w{64}",
        r"v1\.0-[0-9a-f]{24}-[0-9a-f]{100,}",
        r"kap[a-z]?_[0-9a-f]+_[A-Za-z0-9_-]{30,}",
        r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        r"eyJrIjoi[A-Za-z0-9]{40,}=*",
    )
)

MARKED_INSIDE = "|".join(
    (
        r"[\w~.]+\dQ~[\w~.-]{31,}",  # Microsoft Entra
        r"[A-Za-z0-9]+\.atlasv1\.[\w=-]{40,}",  # Terraform Cloud
        r"\d{8,10}:AA[\w-]{32,}",  # Telegram
    )
)

WEBHOOKS = "|".join(
    (
        r"hooks\.slack\.com/(?:services|workflows|triggers)",
        r"discord(?:app)?\.com/api/webhooks",
        r"webhook\.office\.com/webhookb2",
    )
)
