package keyspace

// globByteWork weighs a pattern byte against the transaction's limit on work,
// so that a pathological pattern fails within a fraction of a second.
const globByteWork = 2

// matchGlob reports whether name matches one of Redis's glob patterns: * ? [a-c]
// [^a] and \ before a literal. Only the latest star is ever retried, so the
// cost is at worst the product of the lengths, and it is charged as work.
func (c *call) matchGlob(pattern, name []byte) (bool, error) {
	if len(name) == 0 { // Redis matches an empty name with a lone star, and not with two
		return len(pattern) == 0 || string(pattern) == "*", nil
	}
	p, n := 0, 0
	afterStar, starEnd := -1, 0
	for {
		width, isMatch := 1, false
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			if p == len(pattern) {
				return true, nil
			}
			afterStar, starEnd = p, n
			width, isMatch = 0, true
		case n == len(name):
			return p == len(pattern), nil
		case p < len(pattern):
			width, isMatch = matchGlobElement(pattern[p:], name[n])
		}
		c.work += max(width, 1) * globByteWork
		if c.work > maxWork || !c.chargeCost(max(width, 1), globByteCost) {
			return false, errMaxWork
		}
		switch {
		case isMatch:
			p, n = p+width, n+min(width, 1)
		case afterStar < 0:
			return false, nil
		default:
			starEnd++
			p, n = afterStar, starEnd
		}
	}
}

// matchGlobElement tests b against the pattern's first element, which is not a star.
func matchGlobElement(pattern []byte, b byte) (width int, isMatch bool) {
	switch {
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == b
	case pattern[0] != '[':
		return 1, pattern[0] == b
	}
	i, negated := 1, len(pattern) > 1 && pattern[1] == '^'
	if negated {
		i++
	}
	for ; i < len(pattern) && pattern[i] != ']'; i++ {
		low, high := pattern[i], pattern[i]
		if low == '\\' && i+1 < len(pattern) {
			i++
			low, high = pattern[i], pattern[i]
		} else if i+2 < len(pattern) && pattern[i+1] == '-' {
			i += 2
			low, high = min(low, pattern[i]), max(low, pattern[i])
		}
		isMatch = isMatch || low <= b && b <= high
	}
	return min(i+1, len(pattern)), isMatch != negated
}
