"""The text that the fakes produce: unlike itself from step to step, and easy to tell from a loop's.

No word holds a fragment that loops look for, such as "ok", "no", "end" or "pass".
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import cycle
from random import Random

VOCABULARY = tuple(
    """
    acacia albatross alcove almanac alpaca amethyst anchovy anvil apricot aqueduct armadillo
    asparagus aubergine avalanche avocado axolotl azalea badger bagpipe balsam bamboo
    banjo baobab barnacle basalt bazaar beetle belfry birch bison bivouac bobbin bramble brioche
    buffalo bulrush buttress cactus caramel caribou cashew catamaran cauldron cedar cello chalet
    cheetah chipmunk chisel chutney cicada citadel clarinet cobalt cobweb compost condor cougar
    coyote crocus crumpet cuckoo cupola cypress daffodil dahlia damson dinghy dolphin dormouse
    dulcimer dumpling eggplant emerald equator espresso estuary falafel falcon fiddle fjord
    flamingo foxglove fresco frigate fuchsia galleon garlic gazebo gazelle gecko geyser gherkin
    gibbon ginger giraffe glacier goblet granite grotto guava gypsum haddock halibut hammock harp
    hazel hedgehog heron hibiscus hyacinth ibex iceberg igloo iguana indigo isthmus ivory jackal
    jaguar jasmine jigsaw juniper kangaroo kayak kelp kestrel kettle kiwi koala kumquat lagoon
    lantern larch lemur lentil lichen lilac limpet llama lobster lotus lynx macaw mackerel magpie
    mahogany mammoth mandolin mango maple marigold marmot meadow meerkat mimosa mongoose mosaic
    muffin mussel myrtle narwhal nebula nectar newt nutmeg oasis obelisk oboe ocelot octopus
    orchid osprey ostrich otter oyster pagoda papaya paprika parsnip pebble pelican penguin pewter
    pheasant piccolo pistachio platypus plum pretzel puffin pumpkin quail quartz quince quiver
    raccoon radish raisin ravine rhubarb rosemary saffron salmon sapphire sardine satchel sequoia
    sesame sherbet sparrow spinach squid sundial sycamore tadpole tamarind tapir teapot thimble
    thistle topaz toucan trellis trombone truffle tulip tundra turnip ukulele urchin vanilla velvet
    viaduct violin vulture waffle walnut walrus weasel wigwam willow wombat yacht yarrow zebra
    zeppelin zinnia zither zucchini
    """.split()  # noqa: SIM905
)
WORD_SET = frozenset(VOCABULARY)
MARKER = re.compile(r"(?<!\d)73\d{6}(?!\d)")  # digits only, so that a number can carry one
WORD = re.compile(r"[^\W\d_]+")
# Text that holds no marker is known by its start.
SHORTEST_PHRASE, LONGEST_PHRASE = 8, 40
_FILLER_WORDS = 400


def phrase(random: Random, words: int) -> str:
    return " ".join(random.choices(VOCABULARY, k=words))


def marked(random: Random, marker: str, size: int = 0) -> str:
    """A finding that holds `marker`, cut or filled out to `size` characters."""
    text = f"{phrase(random, 1)} {marker} {phrase(random, 7)}"
    if size <= len(text):
        return text[: max(size, text.index(marker) + len(marker))] if size else text
    block = phrase(random, _FILLER_WORDS) + " "
    filler = (block * (size // len(block) + 1))[: size - len(text)].rpartition(" ")[0]
    return f"{text} {filler} {marker}"


def unused_words(text: str) -> Iterator[str]:
    """Words that are not in the text, each of which can be found again by a plain search."""
    return cycle(word for word in VOCABULARY if len(word) > 5 and word not in text)


def is_generated(text: str) -> bool:
    """Whether the text holds something that the fakes wrote."""
    return MARKER.search(text) is not None


def new_marker(random: Random) -> str:
    return f"73{random.randrange(10**6):06}"
