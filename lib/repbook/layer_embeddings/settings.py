"""The parameters of chapter 4."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from repbook.data.entries import ALBERT, BERT, GPT2, MINILM, tweet_entry
from repbook.data.texts import Texts
from repbook.messages.errors import UserError
from repbook.settings import ChapterSettings, ExistingFile, Profile

FEWEST_TEXTS = 10
FEWEST_DISTINCT = 5
MOST_TEXTS = 20_000

ROBERTA = "FacebookAI/roberta-base"
SOURCE_ROBERTA = "cardiffnlp/twitter-roberta-base-emotion"
DISTILBERT = "distilbert/distilbert-base-uncased"
FINE_TUNED = f"{DISTILBERT}-finetuned-sst-2-english"

TITLES = {BERT: "BERT", ROBERTA: "RoBERTa", SOURCE_ROBERTA: "RoBERTa", ALBERT: "ALBERT"}
TITLES |= {GPT2: "GPT-2", MINILM: "MiniLM", DISTILBERT: "DistilBERT", FINE_TUNED: "fine-tuned"}

OWN_MAP_POINTS = 1500
_ALL = {
    "models": (BERT, ROBERTA, ALBERT),
    "other_tasks": ("sentiment", "offensive"),
    "other_models": (GPT2, MINILM),
    "tuned_models": (DISTILBERT, FINE_TUNED),
    "tweets": MOST_TEXTS,
    "sentences": 5000,
    "fitting_sentences": 1000,
    "erasure_sentences": 120,
    "lens_sentences": 500,
    "new_word_sentences": 1000,
    "paddings": (10, 15, 20, 25, 30, 40, 50, 128),
    "map_points": 800,
    "random_texts": MOST_TEXTS,
    "stories": 200,
    "tuned_tweets": 2100,
    "neighbours": (3, 10, 30, 100),
}
_SMOKE = {
    "models": (BERT, ALBERT),
    "tweets": 200,
    "sentences": 40,
    "fitting_sentences": 40,
    "erasure_sentences": 10,
    "lens_sentences": 12,
    "new_word_sentences": 20,
    "paddings": (20, 50),
    "map_points": 60,
    "random_texts": 50,
    "stories": 20,
    "other_tasks": ("sentiment",),
    "other_models": (GPT2,),
    "tuned_models": (DISTILBERT, BERT),  # The stand-ins of the real pair would be one and the same model.
    "tuned_tweets": 150,
    "neighbours": (10,),
}


class Settings(ChapterSettings):
    """Which texts and models to study, and how many texts each costly step gets."""

    chapter: ClassVar[str] = "layer-embeddings"
    exports: ClassVar[tuple[str, ...]] = ("layer-embeddings-coordinates.csv", "layer-embeddings-measures.csv")
    presets: ClassVar[Mapping[Profile, Mapping[str, Any]]] = {
        "smoke": _SMOKE,
        "published": _ALL,
        "original": {**_ALL, "models": (BERT, SOURCE_ROBERTA, ALBERT), "map_points": 5000},
    }

    texts: ExistingFile | None = Field(None, description="A file of your own texts, to study in place of the tweets.")
    text_column: str | None = Field(None, description="The column of that file that holds the texts.")
    label_column: str | None = Field(None, description="The column of that file that holds the labels.")
    encoding: str | None = Field(None, description="That file's encoding, such as cp1251. By default it is detected.")
    models: tuple[str, ...] = Field(
        ("google-bert/bert-base-uncased",), min_length=1, description="The models to map, as hub ids or folders."
    )
    language_model: str = Field(
        "openai-community/gpt2", description="The next-token model to probe, erase from and read through the lenses."
    )
    task: str = Field("irony", description="The TweetEval task.")
    tweets: int = Field(210, ge=FEWEST_TEXTS, le=MOST_TEXTS, description="The most tweets to use.")
    pooling: Literal["mean", "first", "source"] = Field(
        "mean", description="mean, first or source: the pooling that our own questions use."
    )
    clean: bool | None = Field(None, description="Whether to clean texts as tweets. By default only tweets are.")
    max_length: int = Field(50, ge=3, description="Longer texts are cut to this many tokens.")
    batch_size: int = Field(64, ge=1, description="The most texts in a forward pass.")
    map_points: int = Field(100, ge=FEWEST_TEXTS, le=5000, description="The most texts on a map. For your own, 1,500.")
    random_texts: int = Field(40, ge=FEWEST_TEXTS, description="Texts for the random-weight control, if few classes.")
    stories: int = Field(30, ge=FEWEST_TEXTS, le=5000, description="Texts from each other domain or task.")
    neighbours: tuple[PositiveInt, ...] = Field(
        (5, 30), min_length=1, description="The neighbourhood sizes tried on data of known shape."
    )
    paddings: tuple[Annotated[int, Field(ge=3, le=512)], ...] = Field(
        (15, 25, 50), min_length=1, description="The padded lengths on the slider."
    )
    sentences: int = Field(120, ge=20, description="The most sentences to fit word probes on, and to score.")
    fitting_sentences: int = Field(250, ge=20, description="Sentences to fit the erasers and the tuned lens on.")
    erasure_sentences: int = Field(15, ge=10, description="Sentences on which erasing the part of speech is scored.")
    lens_sentences: int = Field(20, ge=10, description="Sentences for the two lenses and for skipping blocks.")
    new_word_sentences: int = Field(
        0, ge=0, description="Sentences to fit on, and to score, in the study of new words. 0 leaves it out."
    )
    other_tasks: tuple[str, ...] = Field((), description="Further TweetEval tasks in which to look for curves.")
    other_models: tuple[str, ...] = Field((ALBERT, MINILM), description="Further models whose geometry is measured.")
    tuned_models: tuple[str, ...] = Field((), description="A model before and after fine-tuning on sentiment.")
    tuned_tweets: int = Field(600, ge=30, description="Sentiment tweets on which those two are compared.")

    def __init__(self, **given: Any) -> None:
        """A reader's own texts are not thinned to keep `quick` short, unless they ask."""
        super().__init__(**given)
        if self.texts is not None and given.get("map_points") is None:
            super().__init__(**given | {"map_points": max(self.map_points, OWN_MAP_POINTS)})

    def changes(self) -> dict[str, Any]:
        # With a file, the profile's own number of points is a choice too, and must reach the notebook.
        return super().changes() | ({"map_points": self.map_points} if self.texts else {})

    def left_out(self) -> set[str]:
        return {"tweets"} if self.texts else set()

    def check_input(self) -> None:
        if self.texts is not None:
            self.own_texts()

    def own_texts(self) -> Texts:
        """The texts of the reader's file, if they are enough for a map, and not too many."""
        from repbook.data import read_texts

        path = Path(self.texts or "")
        read = read_texts(path, self.text_column, self.label_column, self.encoding)
        if len(read) < FEWEST_TEXTS:
            raise UserError(f"Maps need at least {FEWEST_TEXTS} texts, and {path.name} has {len(read)}. Add more.")
        if len(read) > MOST_TEXTS:
            raise UserError(f"{path.name} has {len(read):,} texts, and the limit is {MOST_TEXTS:,}. Give a sample.")
        if (distinct := len(set(self.cleaned(read.texts)))) < FEWEST_DISTINCT:
            raise UserError(
                f"{path.name} has {distinct} different texts, and maps need at least {FEWEST_DISTINCT}. "
                "Add more, or name another text_column."
            )
        return read

    def cleaned(self, texts: list[str]) -> list[str]:
        """Texts as the models get them."""
        from repbook.layer_embeddings.preprocessing import clean_tweet

        clean = self.texts is None if self.clean is None else self.clean
        return [clean_tweet(text) for text in texts] if clean else texts

    @field_validator("task", "other_tasks")
    @classmethod
    def _known_task(cls, tasks: Any) -> Any:
        try:
            for task in [tasks] if isinstance(tasks, str) else tasks:
                tweet_entry(task)
        except UserError as error:
            raise ValueError(str(error)) from None
        return tasks

    @field_validator("tuned_models")
    @classmethod
    def _a_pair(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if names and not len(names) == len(set(names)) == 2:
            raise ValueError("give two models, the first before fine-tuning and the second after, or none")
        return names

    @model_validator(mode="after")
    def _columns_need_a_file(self) -> Self:
        if self.texts is None and (self.text_column or self.label_column):
            raise ValueError("text_column and label_column name columns of your own file. Give it as texts=FILE")
        if self.texts is None and self.encoding:
            raise ValueError("encoding is that of your own file. Give it as texts=FILE")
        return self
