"""Words by theme. The lists are model-labelled, and were fixed before the weights that they test were looked at."""

_LISTS = {
    "animals": """
        animal animals ant ants bear bears bee bees bird birds bug bugs bunny butterfly butterflies cat cats cow cows
        crab deer dinosaur dog dogs dolphin duck ducks elephant fox frog frogs giraffe goat goose hen hippo horse
        kitten kitty lamb leopard lion lizard monkey monkeys mouse octopus ostrich otter owl parrot penguin pig pigeon
        pony puppy rabbit rat rhinoceros shark sheep snake spider squirrel swan tiger turtle whale wolf worm zebra
    """,
    "foods": """
        apple apples avocado banana bananas berries bread butter cake cakes candy carrot carrots cereal cheese cherry
        chocolate cookie cookies corn cream egg eggs food fruit fruits grape grapes honey jam jelly juice lemon
        lemonade meat melon milk muffin nuts oats olive onion pasta pastry peach peanut pear pepper pie pizza popcorn
        potato pumpkin rice salad sandwich sandwiches sauce sausage snack snacks soup spaghetti steak strawberry sugar
        tea toast tomato vegetables yogurt
    """,
    "people": """
        aunt baby boy boys brother brothers captain child children cousin dad daddy daughter doctor driver family
        farmer father fireman fisherman friend friends girl girls grandfather grandma grandmother grandpa kid kids
        king lady mama man men mom mommy mother mum mummy neighbor neighbour nurse owner papa parents people person
        pilot policeman prince princess queen sailor sister sisters soldier son stranger teacher uncle waiter wife
        woman
    """,
}
THEMES = {theme: frozenset(words.split()) for theme, words in _LISTS.items()}
"""The words for animals, for foods and for people, by theme. The lists are model-labelled."""

_SMALL_LISTS = {
    "numbers": "two three four five six seven eight nine ten 1 2 3 4 5",
    "parts of a bird": "beak feather feathers wing wings tail claws nest",
}
SMALL_THEMES = {theme: frozenset(words.split()) for theme, words in _SMALL_LISTS.items()}
"""The words for numbers and for the parts of a bird, by theme. The lists are model-labelled."""
