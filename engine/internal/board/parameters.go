package board

import (
	"math"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/event"
)

func newParameterError(format string, args ...any) error {
	return api.ErrInvalid.New("invalid_parameter", format, args...)
}

// checkParameter validates an item, actor or tag that stands alone.
func checkParameter(name, text string) error {
	if problem := api.CheckText(name, event.AsBytes(text)); problem != "" {
		return newParameterError("%s", problem)
	}
	return nil
}

func checkOptionalParameter(name, text string) error {
	if text == "" {
		return nil
	}
	return checkParameter(name, text)
}

func checkRepeatedParameter(name string, texts []string, maxCount int) error {
	if len(texts) > maxCount {
		return newParameterError("%s is given %d times, and the limit is %d", name, len(texts), maxCount)
	}
	for _, text := range texts {
		if err := checkParameter(name, text); err != nil {
			return err
		}
	}
	return nil
}

const defaultLimit = 10

func checkLimit(limit int) error {
	if limit < 0 || limit > api.MaxLimit {
		return newParameterError("limit %d must be from 1 to %d", limit, api.MaxLimit)
	}
	return nil
}

func checkOffset(offset int) error {
	if offset < 0 || offset > math.MaxInt32 {
		return newParameterError("offset %d must be from 0 to %d", offset, math.MaxInt32)
	}
	return nil
}
