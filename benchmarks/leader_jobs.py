"""Jobs for a leader with two workers. Every fact is made up, so only a worker's tool can supply it.

Prompts were shaped on TUNING. HELD_OUT has other teams, tools and wordings, and is only for the reported figure.
In each set, five jobs need one worker and five need both.
"""

from collections.abc import Callable
from typing import NamedTuple


class Worker(NamedTuple):
    name: str
    description: str
    tool: Callable[..., str]


class Job(NamedTuple):
    """`facts` must all be in the answer."""

    team: tuple[Worker, Worker]
    text: str
    facts: tuple[str, ...]


def _find(table: dict[str, str], asked: str) -> str:
    for name, fact in table.items():
        if name in asked.lower():
            return fact
    raise KeyError(f"{asked!r} is not one of: {', '.join(table)}")


def get_price(product: str) -> str:
    """Get the price of a product."""
    return _find({"lamp": "37 dollars", "desk": "215 dollars", "chair": "84 dollars"}, product)


def get_stock(product: str) -> str:
    """Get how many of a product are in stock."""
    return _find({"lamp": "58 in stock", "desk": "13 in stock", "chair": "146 in stock"}, product)


def get_weather(town: str) -> str:
    """Get today's weather in a town."""
    return _find({"arlby": "foggy", "brenna": "snowy"}, town)


def get_population(town: str) -> str:
    """Get the population of a town."""
    return _find({"arlby": "912 people", "brenna": "763 people"}, town)


def find_office(person: str) -> str:
    """Find a person's office."""
    return _find({"nadia": "office 417", "tom": "office 238"}, person)


def find_phone(person: str) -> str:
    """Find a person's phone extension."""
    return _find({"nadia": "extension 5521", "tom": "extension 6094"}, person)


SHOP = (
    Worker("pricer", "Knows what each product costs.", get_price),
    Worker("storekeeper", "Knows how many of each product are in stock.", get_stock),
)
TOWNS = (
    Worker("forecaster", "Knows the weather in each town.", get_weather),
    Worker("guide", "Knows the population of each town.", get_population),
)
OFFICE = (
    Worker("clerk", "Finds which office a colleague sits in.", find_office),
    Worker("operator", "Finds a colleague's phone extension.", find_phone),
)
TUNING = [
    Job(SHOP, "What does a lamp cost?", ("37",)),
    Job(SHOP, "How many chairs are in stock?", ("146",)),
    Job(TOWNS, "How many people live in Arlby?", ("912",)),
    Job(TOWNS, "Tell me the weather in Brenna.", ("snow",)),
    Job(OFFICE, "I need to call Tom. Which extension do I dial?", ("6094",)),
    Job(SHOP, "Find the price of a desk and how many desks are in stock.", ("215", "13")),
    Job(SHOP, "How many lamps do we have, and what does a chair cost?", ("58", "84")),
    Job(TOWNS, "What is the weather in Arlby, and what is the population of Brenna?", ("fog", "763")),
    Job(OFFICE, "Give me Nadia's phone extension and her office.", ("5521", "417")),
    Job(OFFICE, "Which office is Tom in? Also get Nadia's extension.", ("238", "5521")),
]


def find_author(title: str) -> str:
    """Find who wrote a book."""
    return _find({"salt road": "Imre Kovalt", "blue winter": "Dana Orwick"}, title)


def find_shelf(title: str) -> str:
    """Find the shelf that a book is on."""
    return _find({"salt road": "shelf 62", "blue winter": "shelf 19"}, title)


def departure_time(destination: str) -> str:
    """Get the time of the next train to a destination."""
    return _find({"norwick": "09:47", "eastmoor": "11:23"}, destination)


def ticket_fare(destination: str) -> str:
    """Get the fare of a ticket to a destination."""
    return _find({"norwick": "28 euros", "eastmoor": "54 euros"}, destination)


def service_owner(service: str) -> str:
    """Get the engineer who owns a service."""
    return _find({"billing": "Priya", "search": "Marek"}, service)


def error_count(service: str) -> str:
    """Count a service's errors today."""
    return _find({"billing": "341 errors", "search": "76 errors"}, service)


def baking_time(dish: str) -> str:
    """Get how long a dish bakes."""
    return _find({"plum tart": "43 minutes", "rye loaf": "67 minutes"}, dish)


def calories(dish: str) -> str:
    """Get the calories in a portion of a dish."""
    return _find({"plum tart": "388 calories", "rye loaf": "172 calories"}, dish)


def exam_score(student: str) -> str:
    """Get a student's exam score."""
    return _find({"lena": "91 points", "omar": "78 points"}, student)


def days_absent(student: str) -> str:
    """Get the number of days that a student was absent."""
    return _find({"lena": "14 days", "omar": "23 days"}, student)


LIBRARY = (
    Worker("cataloguer", "Knows who wrote each book.", find_author),
    Worker("shelver", "Knows which shelf each book is on.", find_shelf),
)
STATION = (
    Worker("dispatcher", "Knows when trains leave.", departure_time),
    Worker("cashier", "Knows ticket fares.", ticket_fare),
)
SERVICES = (
    Worker("manager", "Knows who owns each service.", service_owner),
    Worker("monitor", "Counts each service's errors.", error_count),
)
KITCHEN = (
    Worker("baker", "Knows how long each dish bakes.", baking_time),
    Worker("dietitian", "Knows the calories in each dish.", calories),
)
SCHOOL = (
    Worker("examiner", "Knows each student's exam score.", exam_score),
    Worker("registrar", "Knows how many days each student was absent.", days_absent),
)
HELD_OUT = [
    Job(LIBRARY, "Who wrote Salt Road?", ("Kovalt",)),
    Job(STATION, "How much is a ticket to Eastmoor?", ("54",)),
    Job(SERVICES, "Count today's errors in the billing service.", ("341",)),
    Job(KITCHEN, "For how long should I bake a rye loaf?", ("67",)),
    Job(SCHOOL, "Find out how many days Omar missed.", ("23",)),
    Job(LIBRARY, "Find the author of Blue Winter and the shelf it is on.", ("Orwick", "19")),
    Job(STATION, "When is the next train to Norwick, and what is the fare?", ("9:47", "28")),
    Job(SERVICES, "Who owns the search service, and how many errors did it have today?", ("Marek", "76")),
    Job(KITCHEN, "I am making a plum tart. Tell me its baking time and its calories.", ("43", "388")),
    Job(SCHOOL, "Report Lena's exam score and Omar's days absent.", ("91", "23")),
]
