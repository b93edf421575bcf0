"""Index arithmetic for templates, worked out here so that the C has no `* 1`, `+ 0` or needless division."""

from dataclasses import dataclass

INT16_MAX = 32767


@dataclass(frozen=True)
class Index:
    """A sum of C expressions, each times an integer, and a constant. It prints as C, and is false if it is 0."""

    terms: tuple[tuple[str, int], ...] = ()
    constant: int = 0

    def __add__(self, other: "Index | int") -> "Index":
        other, terms = var(other), dict(self.terms)
        for name, factor in other.terms:
            terms[name] = terms.get(name, 0) + factor
        return Index(tuple(term for term in terms.items() if term[1]), self.constant + other.constant)

    def __mul__(self, times: int) -> "Index":
        return Index(tuple((name, factor * times) for name, factor in self.terms if times), self.constant * times)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Index":
        return self * -1

    def __sub__(self, other: "Index | int") -> "Index":
        return self + -other

    def __rsub__(self, other: int) -> "Index":
        return -self + other

    def __floordiv__(self, divisor: int) -> "Index":
        """Of a value that is not negative."""
        if any(factor % divisor for _, factor in self.terms):
            return var(f"{self.operand} / {divisor}")
        return Index(tuple((name, factor // divisor) for name, factor in self.terms), self.constant // divisor)

    def __bool__(self) -> bool:
        return bool(self.terms or self.constant)

    def __str__(self) -> str:
        parts = [(name if abs(factor) == 1 else f"{name} * {abs(factor)}", factor) for name, factor in self.terms]
        parts += [(str(abs(self.constant)), self.constant)] if self.constant or not parts else []
        text = "".join(f" {'-' if sign < 0 else '+'} {part}" for part, sign in parts)
        return "-" * (parts[0][1] < 0) + text[len(" + ") :]

    @property
    def operand(self) -> str:
        """In brackets, unless it is one name or number."""
        is_one = not self.terms or (len(self.terms) == 1 and self.terms[0][1] == 1 and not self.constant)
        return str(self) if is_one and " / " not in str(self) else f"({self})"

    def cast(self, c_type: str) -> "Index":
        """Worked out in a type that may be wider than int."""
        terms = tuple((f"({c_type}){name}", factor) for name, factor in self.terms)
        return self if c_type == "int" else Index(terms, self.constant)


def var(value: Index | str | int, values: int | None = None) -> Index:
    """A number, or a C expression that binds as tightly as a product. A counter with one of `values` is just 0."""
    if isinstance(value, Index):
        return value
    if isinstance(value, str):
        return Index(((value, 1),)) if values is None or values > 1 else Index()
    return Index(constant=int(value))


@dataclass(frozen=True)
class Remainder:
    """`row % ring` for rows below `rows`, by the reciprocal factor / 2^bits."""

    ring: int
    rows: int

    @property
    def is_mask(self) -> bool:
        return self.ring.bit_count() == 1

    @property
    def bits(self) -> int:
        return (self.rows * self.ring).bit_length()

    @property
    def factor(self) -> int | None:
        """None where the product could pass 32 bits."""
        return (1 << self.bits) // self.ring + 1 if self.rows <= INT16_MAX else None

    @property
    def product_type(self) -> str:
        return "unsigned" if self.rows * (self.factor or 0) < 1 << 16 else "uint32_t"


def ring_slot(row: Index | str | int, ring: int | None) -> Index:
    """A row's place among those that are kept. The prelude defines row_modN."""
    index = var(row)
    if not ring:
        return index
    if ring == 1 or not index.terms:
        return var(index.constant % ring)
    return var(f"({index.operand} & {ring - 1})" if ring.bit_count() == 1 else f"row_mod{ring}({index})")
