"""Which column plays which role: the usual names, and the user's own say."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from evenhand.data.feature_types import FeatureTypes
from evenhand.data.schema import Schema
from evenhand.errors import InputError, command, listing, unknown_name

CLICK_NAMES = "click clicks clicked isclick isclicked clickbool label 点击 是否点击"
SESSION_NAMES = "sessionid session sessionkey visitid 会话 会话id"
SUMMARIES = {"total", "totals", "sum", "average", "avg", "mean", "合计", "总分", "平均", "平均分"}
COUNT_NAMES = (
    "count counts plays playcount listencount views listens quantity weight hours hoursplayed playtime "
    "watchtime 次数"
)

# Each role has tiers of names. A later tier counts only when no column has a name of an earlier one.
_USUAL = {
    "user": (
        "user userid uid userno useridx username customer customerid member memberid visitor visitorid "
        "reviewer reviewerid person personid clientid 用户 用户id 用户编号 成员",
        "userpseudoid accountid account rater viewer listener reader buyer u",
        SESSION_NAMES,
    ),
    "item": (
        "item itemid iid itemno itemidx movie movieid film filmid video videoid product productid sku asin "
        "book bookid isbn song songid track trackid article articleid contentid adid gameid recipeid "
        "doc docid document documentid "
        "物品 物品id 商品 商品id 电影 电影id 视频id",
        "artist artistid businessid restaurant animeid newsid propid hotelid listingid resultid "
        "option action content title i",
        "url page pageid result",
    ),
    "outcome": (
        f"outcome rating ratings stars star reward {CLICK_NAMES} 评分 打分",
        "score overall userrating bookrating myrating grade liked like response feedback relevance "
        f"target value y {COUNT_NAMES}",
    ),
    "event": (
        "event eventtype eventname actiontype behavior behaviour behaviortype interactiontype 行为 行为类型",
        "action interaction type activity vote reaction response feedback",
    ),
    "conversion": ("conversion converted isconversion isconverted 转化",),
    "position": ("position pos slot 位置", "rank"),
    "propensity": ("propensity propensityscore pscore 倾向 倾向分",),
    "time": (
        "time timestamp timems datetime ts unixtime eventtime createdat ratedat 时间 时间戳",
        "date 日期",
    ),
    "list": ("list listid slate slateid request requestid queryid qid searchid srchid roundid",),
    "query": (
        "query searchquery searchterm 查询 搜索词",
    ),  # with no users and no list, it stands for the list
    "random": ("random israndom isrand randomised randomized 随机",),
    "shuffled": ("shuffled isshuffled randombool",),
    "title": ("title name itemname movietitle 标题 名称",),
    "category": ("category categories genre genres 类别 类型", "tag tags"),
    "cohort": ("cohort segment 人群", "group gender sex agegroup region country 性别"),
    "friend": ("friend friendid follows followee trustee target user2 userb to dst 好友",),
    "weight": ("weight strength trust",),
    "probability": ("probability prob p 概率",),
    "score": (
        "score prediction predicted pred estimate est ypred yhat yscore predictedrating predrating "
        "predictedscore 分数 预测",
        "rating stars value 评分",
    ),
}
MARKS = ("random", "shuffled")  # roles whose column says yes or no of each row
LOG_ROLES = (
    "user",
    "item",
    "outcome",
    "event",
    "conversion",
    "position",
    "propensity",
    "time",
    "list",
    *MARKS,
)
ROLES = (*LOG_ROLES, "feature", "title", "category", "cohort")
_KNOWN = {name for tiers in _USUAL.values() for tier in tiers for name in tier.split() if len(name) > 1}


@lru_cache(4096)
def plain(name: str) -> str:
    """A column name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def words_of(name: str) -> list[str]:
    """
    >>> words_of("unixReviewTime"), words_of("t_dat")
    (['unix', 'review', 'time'], ['t', 'dat'])
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def usual_names(role: str, tiers: int | None = None) -> list[str]:
    """As `plain` gives them. With `tiers`, only those of so many tiers."""
    return " ".join(_USUAL[role][:tiers]).split()


@lru_cache(4096)
def _could_be_usual(name: str) -> bool:
    return plain(name) in _KNOWN or len(plain(name)) == 1


def is_session_name(name: str) -> bool:
    return plain(name) in SESSION_NAMES.split()


def is_usual(name: str) -> bool:
    return plain(name) in _KNOWN or plain(name) == "id"


@dataclass(frozen=True)
class Roles:
    """The user's own choices. A role set to an empty name is switched off."""

    named: Mapping[str, str] = field(default_factory=dict)
    features: Sequence[str] = ()
    known: Schema | None = None  # of the log that a model was trained on, whose names count as usual
    ignored: Sequence[str] = ()  # names or patterns of columns, in any table
    events: Mapping[str, float] = field(default_factory=dict)  # weights
    unrated: Sequence[str] = ()  # the outcomes that mean "not rated". With "none", there are no others

    @classmethod
    def of(cls, columns: Mapping[str, str | int | Sequence[str] | None] | None, **others: Any) -> Roles:
        given = dict(columns or {})
        for role in given:
            if role not in ROLES:
                raise unknown_name("role", role, ROLES)
        features = given.pop("feature", None) or ()
        patterns = [str(features)] if isinstance(features, str | int) else list(features)
        return cls(
            {role: "" if name is None else str(name) for role, name in given.items()}, patterns, **others
        )

    @property
    def feature_types(self) -> FeatureTypes:
        return self.known.features if self.known else {}

    @property
    def event_weights(self) -> Mapping[str, float]:
        return {**(self.known.events if self.known else {}), **self.events}

    @property
    def sentinels(self) -> tuple[str, ...]:
        kept = self.known.unrated if self.known and "none" not in self.unrated else ()
        return tuple(dict.fromkeys(one for one in (*kept, *self.unrated) if one != "none"))

    def is_feature(self, name: str) -> bool:
        return name in self.feature_types or matches(name, self.features)

    def is_off(self, role: str) -> bool:
        if role in self.named:
            return self.named[role] == ""
        return self.known is not None and role in self.known.switched_off

    def find(self, roles: Sequence[str], names: Sequence[str], where: str, *, strict: bool) -> dict[str, str]:
        """The column of each role that has one. If `strict`, a column that the user named must exist."""
        found: dict[str, str] = {}
        for role in roles:
            name = self.named.get(role, "")
            if name in names:
                found[role] = name
            elif name and strict:
                raise unknown_name(f"column in {where} named", name, names)
        roles = [role for role in roles if not self.is_off(role)]
        for role, name in self.known.columns.items() if self.known else ():
            if role in roles and role not in found and name in names and name not in found.values():
                found[role] = name
        names = [name for name in names if _could_be_usual(name)]
        features = {*self.features, *self.feature_types}  # a hotel's stars are no rating
        for role in roles:
            if role not in found:
                free = [name for name in names if name not in found.values() and name not in features]
                found |= _by_usual_name(role, free, where)
        if "list" in roles and not {"user", "list"} & found.keys():
            query = _by_usual_name("query", [name for name in names if name not in found.values()], where)
            found |= {"list": query["query"]} if query else {}
        return {role: found[role] for role in roles if role in found}

    def feature_columns(self, free: Sequence[str], where: str) -> list[str]:
        for pattern in self.features:
            if not any(matches(name, [pattern]) for name in free):
                raise unknown_name(f"free column in {where} that matches", pattern, free)
        return list(filter(self.is_feature, free))


def query_columns(names: Sequence[str], logged: str | None) -> list[str]:
    """Those that may say which list or query a row is of, the likeliest first. `logged` is the log's name for it."""
    found = [name for name in names if name == logged]
    for role in ("list", "query"):
        found += [name for name in names if name != logged and plain(name) in usual_names(role)]
    return found


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _by_usual_name(role: str, names: Sequence[str], where: str) -> dict[str, str]:
    for tier in _USUAL[role] if names else ():
        fits = [name for name in names if plain(name) in tier.split()]
        if role in ("user", "item") and len(fits) > 1:  # user_id beside user_name is no real doubt
            fits = [name for name in fits if plain(name).endswith("id")] or fits
        if len(fits) > 1 and role not in ("title", "category", "cohort"):
            option = command("--column", f"{role}={fits[0]}")
            cure = (
                f"Choose one with {option} (in Python, columns={{{role!r}: {fits[0]!r}}})."
                if role in ROLES
                else "Remove or rename all but one."
            )
            raise InputError(f"In {where}, the {role} could be any of the columns {listing(fits)}. {cure}")
        if fits:
            return {role: fits[0]}
    return {}


def missing_role(role: str, names: Sequence[str], where: str, *, can_name: bool = True) -> InputError:
    option = f", or name it with --column {role}=NAME" if can_name else ""
    return InputError(
        f"Found no {role} column in {where}, which has: {listing(names)}. Rename the right one to {role!r}{option}."
    )
