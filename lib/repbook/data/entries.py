"""The book's own data sets and models: their ids on the hub, their local folders and their credit."""

from dataclasses import dataclass

from repbook.data.source import Source
from repbook.messages.errors import UserError
from repbook.messages.wording import suggestion

TWEET_TASKS = (
    "irony",
    "offensive",
    "sentiment",
    "hate",
    "emotion",
    "emoji",
    "stance_abortion",
    "stance_atheism",
    "stance_climate",
    "stance_feminist",
    "stance_hillary",
)


@dataclass(frozen=True)
class Entry:
    """One data set. Its `name` is also its folder under `$REPBOOK_DATA`."""

    name: str
    title: str
    hub_id: str
    config: str | None = None

    def sample(self, content: str) -> Source:
        """What a page says when the embedded sample, which holds `content`, stands in for this data set."""
        return Source(self.name, "sample", f"The embedded sample in place of {self.name}: {content}")


MNIST = Entry("mnist", "MNIST (LeCun, Cortes and Burges)", "ylecun/mnist")
CIFAR10 = Entry("cifar10", "CIFAR-10 (Krizhevsky 2009)", "uoft-cs/cifar10", "plain_text")
TINYSTORIES = Entry("tinystories", "TinyStories (Eldan and Li 2023)", "roneneldan/TinyStories")
BANKING77 = Entry("banking77", "BANKING77 (Casanueva et al. 2020, PolyAI, CC BY 4.0)", "legacy-datasets/banking77")
TREEBANK = Entry(
    "ud_english_ewt_conllu",
    "UD English-EWT (Silveira et al. 2014 and its contributors, CC BY-SA 4.0)",
    "UniversalDependencies/UD_English-EWT",  # on GitHub
)
IMAGE_SETS = {entry.name: entry for entry in (MNIST, CIFAR10)}
BERT, ALBERT, GPT2 = "google-bert/bert-base-uncased", "albert/albert-base-v2", "openai-community/gpt2"
MINILM, DINOV2 = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
RESNET = "microsoft/resnet-50"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
QUICK_MODELS = (BERT, ALBERT, GPT2, MINILM, DINOV2, RESNET)
"""Every model that the `quick` profile loads."""

REVISIONS = {
    BERT: "86b5e0934494bd15c9632b12f734a8a67f723594",
    ALBERT: "8e2f239c5f8a2c0f253781ca60135db913e5c80c",
    GPT2: "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    MINILM: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    DINOV2: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    RESNET: "34c2154c194f829b11125337b98c8f5f9965ff19",
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "distilbert/distilbert-base-uncased": "12040accade4e8a0f71eabdb258fecc2e7e948be",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "714eb0fa89d2f80546fda750413ed43d93601a13",
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
}
"""The commit that the bare name of each of the book's models stands for, so that the published results hold."""


def tweet_entry(task: str) -> Entry:
    """The entry of one TweetEval task."""
    if task not in TWEET_TASKS:
        hint = suggestion(task, TWEET_TASKS, "tasks")
        raise UserError(f"TweetEval has no task '{task}'. {hint}")
    return Entry(f"tweet_eval/{task}", f"TweetEval {task} (Barbieri et al. 2020)", "cardiffnlp/tweet_eval", task)
