import pickle
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field, PositiveInt, model_validator

from repbook.edition.chapters import CHAPTERS
from repbook.messages.errors import UserError
from repbook.settings import PROFILES, ChapterSettings


class Settings(ChapterSettings):
    chapter = "toy"
    presets = {"smoke": {"epochs": 1, "widths": (4,)}}  # noqa: RUF012

    epochs: int = Field(3, ge=1, description="Passes over the data.")
    rate: float = Field(0.1, gt=0, description="The learning rate.")
    widths: tuple[PositiveInt, ...] = Field((16, 32), min_length=1, description="Widths.")
    arms: tuple[Literal["a", "b"], ...] = Field(("a",), description="Arms.")
    augment: bool = Field(False, description="Augment.")
    column: str | None = Field(None, description="A column.")

    @model_validator(mode="after")
    def _needs_time(self):
        if self.augment and self.epochs < 2:
            raise ValueError("augment needs at least 2 epochs")
        return self


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("widths", "[16,32]", (16, 32)),
        ("widths", "16,32", (16, 32)),
        ("widths", " (8, 1e2) ", (8, 100)),
        ("widths", "64", (64,)),
        ("widths", 64, (64,)),
        ("widths", [8, 9], (8, 9)),
        ("arms", "['b', \"a\"]", ("b", "a")),
        ("rate", "1e-3", 0.001),
        ("epochs", "1e3", 1000),
        ("augment", "true", True),
        ("augment", "False", False),
        ("column", "007", "007"),
        ("column", 2024, "2024"),
        ("column", "a=b, c", "a=b, c"),
    ],
)
def test_a_value_means_what_it_looks_like(name, typed, meant):
    value = getattr(Settings.resolve(**{name: typed}), name)
    assert value == meant and type(value) is type(meant)


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("epochs", "0"),
        ("epochs", "2.5"),
        ("epochs", "many"),
        ("epochs", True),
        ("epochs", "inf"),
        ("rate", "nan"),
        ("widths", "16,-1"),
        ("widths", "[]"),
        ("arms", "c"),
        ("augment", "perhaps"),
        ("device", "gpu"),
        ("profile", "fast"),
        ("seed", "-1"),
    ],
)
def test_a_bad_value_is_named_with_the_parameter_s_meaning(name, typed):
    with pytest.raises(UserError) as caught:
        Settings.resolve(**{name: typed})
    assert f"{name}={typed} is not valid" in str(caught.value)
    assert Settings.model_fields[name].description in str(caught.value)


def test_a_misspelt_name_gets_a_suggestion_and_a_strange_one_the_list():
    with pytest.raises(UserError, match="Did you mean 'epochs'"):
        Settings.resolve(epocs=3)
    with pytest.raises(UserError, match="profile, seed, device, epochs"):
        Settings.resolve(zzz=3)


def test_a_rule_between_parameters_is_reported_in_its_own_words():
    with pytest.raises(UserError, match=r"^toy: augment needs at least 2 epochs\.$"):
        Settings.resolve(profile="smoke", augment=True)


def test_given_values_lie_over_the_profile_s_and_none_takes_the_profile_s():
    chosen = Settings.from_namespace({"profile": "smoke", "epochs": None, "widths": "8", "unrelated": object()})
    assert (chosen.epochs, chosen.widths, chosen.rate) == (1, (8,), 0.1)
    assert chosen.changes() == {"widths": [8]}


def test_the_class_itself_gives_the_profile_s_values_and_the_same_errors():
    assert (Settings(profile="smoke").epochs, Settings(profile="smoke", epochs=None, widths="8").widths) == (1, (8,))
    for wrong, message in [({"epocs": 3}, "Did you mean 'epochs'"), ({"epochs": 0}, "epochs=0 is not valid")]:
        with pytest.raises(UserError, match=message):
            Settings(**wrong)


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.name)
@pytest.mark.parametrize("profile", PROFILES)
def test_a_chapter_s_class_agrees_with_resolve(chapter, profile):
    kind = chapter.settings()
    assert kind(profile=profile) == kind.resolve(profile=profile) == pickle.loads(pickle.dumps(kind(profile=profile)))
    assert kind(profile=profile).changes() == {}


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=5), st.floats(1e-9, 1e3))
def test_changes_rebuild_the_same_settings(widths, rate):
    chosen = Settings.resolve(profile="smoke", widths=",".join(map(str, widths)), rate=repr(rate))
    assert (chosen.widths, chosen.rate) == (tuple(widths), rate)
    assert Settings.resolve(profile="smoke", **chosen.changes()) == chosen
