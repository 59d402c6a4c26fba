package sessiondb

import (
	"encoding/json"
	"math"
	"math/big"
	"strings"
	"time"
)

// wireTime is a time in JSON: either a number of seconds, or a string with the exact nanoseconds.
// The nanoseconds are a big integer, because Go's zero time is out of range for an int64 of them.
type wireTime time.Time

var nanosPerSecond = big.NewInt(1e9)

func (w wireTime) MarshalJSON() ([]byte, error) {
	nanos := big.NewInt(time.Time(w).Unix())
	nanos.Mul(nanos, nanosPerSecond)
	nanos.Add(nanos, big.NewInt(int64(time.Time(w).Nanosecond())))
	return []byte(`"` + nanos.String() + `"`), nil
}

func (w *wireTime) UnmarshalJSON(text []byte) error {
	nanos, isInteger := new(big.Int).SetString(strings.Trim(string(text), `"`), 10)
	if isInteger && text[0] == '"' {
		seconds, restNanos := nanos.DivMod(nanos, nanosPerSecond, new(big.Int))
		*w = wireTime(time.Unix(seconds.Int64(), restNanos.Int64()).UTC())
		return nil
	}
	var seconds float64
	err := json.Unmarshal(text, &seconds)
	*w = wireTime(timeFromSeconds(seconds))
	return err
}

func timeFromSeconds(seconds float64) time.Time {
	whole, fraction := math.Modf(seconds)
	return time.Unix(int64(whole), int64(math.Round(fraction*1e9))).UTC()
}
