package expression

import (
	"math/rand/v2"
	"strings"
	"testing"
)

var variables = map[string]any{
	"items": FromJSON(`[{"id": 9007199254740993, "price": 5, "stock": 0}, {"id": 2, "price": 12.5, "stock": 3, "name": "a<b"}]`),
	"count": "12", "word": "abc", "zip": "007", "size": Setting{Name: "size", Text: "2KB"}, "tier": Setting{Text: "Memory-Optimized"},
	"KEY": Setting{Name: "KEY", Text: "hunter2", Reference: "${KEY}"}, "matches": 3,
}

func evaluate(source string) (string, error) {
	e, err := Compile(source)
	if err != nil {
		return "", err
	}
	result, err := e.Evaluate(rand.New(rand.NewPCG(1, 1)), func(i int) any { return variables[e.Names[i]] })
	if err != nil {
		return "", err
	}
	return Text(result)
}

func TestValues(t *testing.T) {
	for source, want := range map[string]string{
		`count + 1`: "13", `count * 0.1`: "1.2", `7 / 2`: "3.5", `7.5 % 2`: "1.5", `-count`: "-12", `size * 2`: "4096", `matches + 1`: "4",
		`count + zip`: "12007", `"order-" + 5`: "order-5", `number(count) + number(zip)`: "19", `4000000000 * 4000000000`: "16000000000000000000",
		`count > 9`: "true", `count > "9"`: "true", `zip == "7"`: "false", `zip == 7`: "true", `word == "ABC"`: "false", `word < "b"`: "true",
		`tier == "memory_optimized"`: "true", `size == 2048`: "true", `KEY != ""`: "true",
		`missing == nil`: "true", `missing == null`: "true", `!missing && word`: "true", `or(missing, "", 0) + 1`: "1", `missing ?? 5`: "5", `"é" + or(word)`: "éabc",
		`word or (missing)`: "true", `when(count, 1, 1 / 0)`: "1", `missing ? 1 : 2`: "2", `count in [11, 12]`: "true", `count not in 1..5`: "true",
		`items[0].id`: "9007199254740993", `items[0].id + 1`: "9007199254740994", `items[-1].price`: "12.5", `items[5].id == nil`: "true",
		`pick(filter(items, .stock > 0)).id`: "2", `map(items, .price)`: "[5,12.5]", `sum(items, .price)`: "17.5", `len(items)`: "2",
		`count(items, .stock)`: "1", `join(map(items, .stock), ",")`: "0,3", `items[1]`: `{"id":2,"name":"a<b","price":12.5,"stock":3}`,
		`max(count, 3)`: "12", `round(size / 3)`: "683", `let n = count * 2; n + 1`: "25", `random(4, 4)`: "4", `len(uuid())`: "36",
		`word matches "^a.c$"`: "true", `len(shuffle(1..9))`: "9", `upper(tier)`: "MEMORY-OPTIMIZED", `{"a": count}`: `{"a":"12"}`,
		`date("2024-02-28") + duration("48h")`: "2024-03-01T00:00:00Z", `fromUnix(86400).Format("2006-01-02")`: "1970-01-02",
		`now().Unix() - 60 > 1700000000`: "true", `now() - duration("1h") < now()`: "true",
		`toBase64("user:" + word)`: "dXNlcjphYmM=", `fromJSON(fromBase64URL("eyJzdWIiOiI_PyJ9")).sub`: "??",
		`fromURL("a%3D+")`: "a=+", `fromHTML("a&amp;b")`: "a&b",
		`toJSON(items[1])`: `{"id":2,"name":"a<b","price":12.5,"stock":3}`, `toJSON(word)`: `"abc"`,
		`floor(items[0].id)`: "9007199254740993", `ceil(items[0].id)`: "9007199254740993", `floor(-1.5)`: "-2",
		`fromJSON("[1700000000.123456]")[0]`: "1700000000.123456", `1700000000.123001 + 1`: "1700000001.123001", `number("0.30000000000000004")`: "0.30000000000000004",
		`0.1 + 0.2`: "0.3", `0.3 / 0.1`: "3", `1.1 - 1`: "0.1", `1.1 ** 2`: "1.21", `sum([0.1, 0.2])`: "0.3", `mean([0.1, 0.2])`: "0.15", `number("0.7%")`: "0.007",
		`or([], [1])`: "[1]", `or({}, 2..1, 3)`: "3", `!"0.00"`: "true", `!"-0"`: "true", `!"0.01"`: "false", `!(2..1)`: "true",
		// From FIPS 180, RFC 1321 and RFC 4231.
		`sha256(word)`: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad", `md5(word)`: "900150983cd24fb0d6963f7d28e17f72",
		`hmac("SHA-256", "Jefe", "what do ya want for nothing?")`: "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
		`toBase64(fromHex("ff00"))`:                               "/wA=",
	} {
		if got, err := evaluate(source); got != want || err != nil {
			t.Errorf("%s gave %q, %v; want %q", source, got, err, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for source, want := range map[string]string{
		`1 / 0`: "divides by zero", `5 % 0`: "divides by zero", `word * 2`: "needs numbers", `missing + 1`: "has no value", `1 +`: "cannot read",
		`sha265(word)`: "did you mean sha256?", `hmac(word, word)`: "of 2 values", `pick(word)`: "needs a list",
		`toBase64(KEY)`: "kept in reports", `"x" + KEY`: "kept in reports", `[KEY]`: "kept in reports", `toJSON({"a": KEY})`: "kept in reports",
		`len(1..1000000000)`: "memory",
	} {
		if got, err := evaluate(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %q, %v; want an error with %q", source, got, err, want)
		}
	}
}

func TestAnErrorWithoutItsValues(t *testing.T) {
	for source, want := range map[string]string{
		`date(upper(word))`: "invalid date ***", `duration(word[1:])`: "time: invalid duration ***", `timezone(word[1:])`: "unknown time zone ***",
		`"a" matches ("(" + word)`: "error parsing regexp ***", `word * 2`: "arithmetic needs numbers",
	} {
		if _, err := evaluate(source); err == nil || WithoutValues(err, "***") != want {
			t.Errorf("%s gave %v, want %q", source, err, want)
		}
	}
}

func FuzzEvaluate(f *testing.F) {
	for _, seed := range []string{`or(items[0].id, "é") + 1`, `filter(items, .stock in 1..3)`, `when(KEY, size % 3, now())`, `[KEY][0:1]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		text, err := evaluate(source)
		if err != nil {
			text = err.Error()
		}
		if strings.Contains(text, "hunter2") && !strings.Contains(source, "hunter") {
			t.Errorf("%s gave the secret away: %s", source, text)
		}
	})
}
