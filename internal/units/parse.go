package units

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// smallestBare is where a number without a unit begins to mean bytes. Below it, Slurm's users would mean MiB.
const smallestBare = 1_000_000

var (
	sizeForm = regexp.MustCompile(`^([0-9]+\.?[0-9]*|\.[0-9]+)\s*(?:([kmgtp])i?b?|(b))?$`)
	// A comma before exactly three digits may group thousands; any other is a decimal comma.
	thousands = regexp.MustCompile(`^[1-9][0-9]{0,2}(,[0-9]{3})+([^0-9,]|$)`)
)

// ParseSize reads a size as people type it: 8G, 8g, 8GiB, 8Gi, 8 GB or 1.5G, all in powers of 1024.
func ParseSize(text string) (int64, error) {
	typed := strings.Join(strings.Fields(text), " ")
	parts := sizeForm.FindStringSubmatch(strings.ToLower(typed))
	if parts == nil {
		return 0, explainBadSize(typed)
	}
	value, _ := strconv.ParseFloat(parts[1], 64)
	if prefix := parts[2]; prefix != "" {
		value *= math.Pow(KiB, float64(1+strings.Index("kmgtp", prefix)))
	} else if parts[3] == "" && value < smallestBare && value > 0 {
		return 0, fmt.Errorf("the size %s needs a unit: write %[1]sM or %[1]sG", typed)
	}
	if value >= math.MaxInt64 {
		return 0, fmt.Errorf("the size %s is too large", typed)
	}
	return int64(value), nil
}

func explainBadSize(typed string) error {
	pointed, joined := strings.Replace(typed, ",", ".", 1), strings.ReplaceAll(typed, ",", "")
	isSize := func(text string) bool { return sizeForm.MatchString(strings.ToLower(text)) }
	switch {
	case typed == "":
		return errors.New("the size is empty; write it like 8G or 512M")
	case thousands.MatchString(typed) && isSize(pointed):
		return fmt.Errorf("the comma in the size %s can be read in two ways: write %s or %s", typed, joined, pointed)
	case thousands.MatchString(typed) && isSize(joined):
		return fmt.Errorf("the size %s has commas: write %s", typed, joined)
	case isSize(pointed):
		return fmt.Errorf("the size %s has a decimal comma: write %s", typed, pointed)
	default:
		return fmt.Errorf("%q is not a size; write it like 8G, 1.5G or 512M", typed)
	}
}
