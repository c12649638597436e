package importer

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankd/rankd/engine/api"
)

// span is the Unix milliseconds from start up to but not including end.
type span struct{ start, end int64 }

func (s span) overlaps(other span) bool { return s.start < other.end && other.start < s.end }

// cover returns the smallest span that contains both. The zero span is empty.
func (s span) cover(other span) span {
	return span{min(cmp.Or(s.start, other.start), other.start), max(s.end, other.end)}
}

// ambiguousTimeError means that a time has two readings, and no row so far has excluded one.
type ambiguousTimeError struct{ error }

// readings is a set of ways to read a time that consists of numbers.
type readings uint8

const (
	dayMonthYear readings = 1 << iota
	monthDayYear
	yearMonthDay
	unixSeconds // of ten digits
	compactHour // of ten digits, as 2024041623

	dateOrders = dayMonthYear | monthDayYear | yearMonthDay
)

var dateOrderNames = []string{"dmy", "mdy", "ymd"}

func (r readings) formatFlag() string {
	var names []string
	for i, name := range dateOrderNames {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return "--date-order " + strings.Join(names, " or ")
}

// timeParser parses the times of one column. Each is a span as long as its
// precision: a row dated 2025-03-16 may describe any event of that day.
type timeParser struct {
	calendar *calendar
	zone     *time.Location // of times that name none, or nil
	now      int64          // Unix seconds
	readings readings       // those that fit every time so far
}

func newTimeParser(c *calendar, now time.Time, opt *Options) (*timeParser, error) {
	p := &timeParser{calendar: c, now: now.Unix(), readings: dateOrders | unixSeconds | compactHour}
	if opt.Timezone != "" {
		var err error
		p.zone, err = time.LoadLocation(opt.Timezone)
		if err != nil || opt.Timezone == "Local" {
			return nil, newFlagError("--timezone %q is not an IANA zone such as Asia/Seoul or UTC", opt.Timezone)
		}
	}
	if opt.DateOrder != "" {
		p.readings = p.readings&^dateOrders | 1<<slices.Index(dateOrderNames, opt.DateOrder)
	}
	return p, nil
}

// parseFlag parses a flag's time without affecting how the column is read.
func (p timeParser) parseFlag(flag, text string) (span, error) {
	parsed, err := p.parse(text)
	if err != nil {
		return span{}, newFlagError("%s: %v", flag, err)
	}
	return parsed, nil
}

func (p *timeParser) parse(text string) (span, error) {
	parsed, isNumber, err := parseUnixTime(text)
	switch {
	case !isNumber:
		parsed, err = p.parseTimestamp(text, text)
	case len(text) == 10 && isAllDigits(text):
		parsed, err = p.parseTenDigits(text, parsed)
	}
	if err == nil && (parsed.start < api.MinTime || parsed.start >= api.MaxTime) {
		return span{}, newRowError("time %s is not between 1980 and 2200", api.Quote(text))
	}
	return parsed, err
}

func looksLikeTime(text string) bool {
	if parsed, isNumber, _ := parseUnixTime(text); isNumber {
		return api.MinTime <= parsed.start && parsed.start < api.MaxTime
	}
	s, isValid := scanTimestamp(text)
	return isValid && s.partCount == 3
}

// parseUnixTime reads seconds, milliseconds, microseconds or nanoseconds since
// 1970. Between 1980 and 2200 their ranges are disjoint, and none of them has 6, 8
// or 14 digits, which leaves those lengths to dates written without separators.
func parseUnixTime(text string) (parsed span, isNumber bool, err error) {
	if len(text) > 4 && (text[4] == '-' || text[4] == '.') { // a year
		return span{}, false, nil
	}
	whole, fraction, hasPoint := strings.Cut(text, ".")
	if isScientific(text) {
		digits, exponent, _ := strings.Cut(strings.ToUpper(text), "E+")
		digits = strings.NewReplacer(".", "", ",", "").Replace(digits)
		size, _ := strconv.Atoi(exponent) // two digits, by the pattern
		if len(digits) <= size {
			return span{}, true, newRowError("time %s is a number that a spreadsheet has rounded: export the column again as text", api.Quote(text))
		}
		whole, fraction = digits[:size+1], digits[size+1:]
	} else if !isAllDigits(whole) || hasPoint && !isAllDigits(fraction) || len(text) == 6 && !hasPoint || len(whole) == 8 || len(whole) == 14 {
		return span{}, false, nil
	}
	n, err := strconv.ParseInt(whole, 10, 64)
	switch {
	case err != nil:
		n = math.MaxInt64 - 1
	case len(whole) == 5:
		return span{}, true, newRowError("time %s looks like a spreadsheet's day number: format the column as a date and save it again", api.Quote(text))
	case n < 1e11 && fraction == "":
		return span{n * 1000, n*1000 + 1000}, true, nil
	case n < 1e11:
		millis, _ := strconv.ParseInt((fraction + "00")[:3], 10, 64) // digits, as checked above
		n = n*1000 + millis
	case n >= 1e17:
		n /= 1e6
	case n >= 1e14:
		n /= 1e3
	}
	return span{n, n + 1}, true, nil
}

// parseTenDigits chooses between Unix seconds and an hour such as 2024041623. An
// hour since 1980, read as Unix seconds, is after September 2032, which is usually in the future.
func (p *timeParser) parseTenDigits(text string, asUnix span) (span, error) {
	var possible readings
	if asUnix.start/1000 <= p.now+secondsPerDay {
		possible |= unixSeconds
	}
	if text >= "1980" {
		if _, err := time.Parse("2006010215", text); err == nil {
			possible |= compactHour
		}
	}
	fitting := possible & p.readings
	if fitting == unixSeconds|compactHour && p.readings&dateOrders == yearMonthDay {
		fitting = compactHour
	}
	switch {
	case fitting == 0 && possible == 0:
		return asUnix, nil // the caller reports that it is in the future
	case fitting == 0:
		return span{}, newRowError("time %s is not written like the earlier ones: the column mixes Unix seconds with hours such as 2024041623", api.Quote(text))
	case fitting == unixSeconds|compactHour:
		return span{}, ambiguousTimeError{fmt.Errorf("time %s could be Unix seconds or an hour: for an hour add --date-order ymd, and otherwise write it in milliseconds", api.Quote(text))}
	}
	p.readings = p.readings&dateOrders | fitting
	if fitting == unixSeconds {
		return asUnix, nil
	}
	return p.parseTimestamp(text[:8]+" "+text[8:], text)
}

// parseTimestamp parses text, and quotes cellText in errors.
func (p *timeParser) parseTimestamp(text, cellText string) (span, error) {
	s, isValid := scanTimestamp(text)
	if isValid && s.partCount == 2 {
		return p.parseMonth(&s, cellText)
	}
	if !isValid {
		return span{}, newRowError("%s is not a time such as 2025-03-16T04:05:00+09:00, 2025-03-16 or Unix seconds", api.Quote(cellText))
	}
	date, err := p.resolveDate(&s, cellText)
	if err != nil {
		return span{}, err
	}
	seconds := date + int64(s.hour*3600+s.minute*60+s.second)
	switch {
	case !s.hasClock:
		day := p.calendar.getDay(date)
		if day.start == day.end {
			return span{}, newRowError("the board's zone, %s, has no day %s", p.calendar.zone, api.Quote(cellText))
		}
		return day, nil
	case s.hasOffset:
		seconds -= int64(s.offset)
	case p.zone == nil && s.zone != "":
		return span{}, newRowError("the zone in %s is an abbreviation, and those are ambiguous: name it with --timezone, such as --timezone %s", api.Quote(cellText), p.calendar.zone)
	case p.zone == nil:
		return span{}, newRowError("time %s has no zone: say where it was written with --timezone, such as --timezone %s", api.Quote(cellText), p.calendar.zone)
	default:
		seconds, isValid = resolveWallTime(seconds, p.zone, s.zone)
		if !isValid && s.zone != "" {
			return span{}, newRowError("the zone in %s is not what --timezone %s uses at that time", api.Quote(cellText), p.zone)
		}
		if !isValid {
			return span{}, newRowError("time %s never happened in %s, where clocks went forward over it: is --timezone right?", api.Quote(cellText), p.zone)
		}
	}
	start := seconds*1000 + int64(s.millis)
	return span{start, start + s.precision.Milliseconds()}, nil
}

// parseMonth accepts 2019-01, 01/2019 and Jan 2019. Without a four-digit year, either part could be a day.
func (p *timeParser) parseMonth(s *timestamp, text string) (span, error) {
	year, month := s.date[0], s.date[1]
	if month.digits == 4 {
		year, month = month, year
	}
	first, isValid := makeDate(year, month, numeral{1, 1})
	if !isValid || year.digits != 4 || month.digits == 1 { // 2019.1 may be 2019.10 as a number
		return span{}, newRowError("%s is not a time, nor a month such as 2025-03", api.Quote(text))
	}
	next := time.Unix(first, 0).UTC().AddDate(0, 1, 0).Unix()
	return span{p.calendar.getDay(first).start, p.calendar.getDay(next).start}, nil
}

// resolveDate returns a timestamp's date. One that consists of numbers, and does not
// start with a four-digit year, is read in every order that the column still allows.
func (p *timeParser) resolveDate(s *timestamp, text string) (date int64, err error) {
	a, b, c := s.date[0], s.date[1], s.date[2]
	candidates := [...][3]numeral{{c, b, a}, {c, a, b}, {a, b, c}} // year, month and day in each of dateOrders
	var forced readings
	switch {
	case a.digits == 4:
		forced = yearMonthDay
	case a.digits == 0:
		forced = monthDayYear
	case b.digits == 0 && (p.readings&dateOrders != yearMonthDay || c.digits == 4):
		forced = dayMonthYear
	}
	var possible, fitting readings
	isAmbiguous := false
	for i, parts := range &candidates {
		order := readings(1 << i)
		if forced != 0 && order != forced {
			continue
		}
		candidate, isValid := makeDate(parts[0], parts[1], parts[2])
		if !isValid {
			continue
		}
		if order == forced {
			return candidate, nil
		}
		possible |= order
		if p.readings&order != 0 {
			isAmbiguous = isAmbiguous || fitting != 0 && candidate != date
			fitting, date = fitting|order, candidate
		}
	}
	switch {
	case possible == 0:
		return 0, newRowError("%s is not a date in the calendar", api.Quote(text))
	case fitting == 0:
		return 0, newRowError("%s needs %s, but the file is being read as %s: are its dates written two ways?", api.Quote(text), possible.formatFlag(), p.readings.formatFlag())
	}
	p.readings = p.readings&^dateOrders | fitting
	if isAmbiguous {
		return 0, ambiguousTimeError{fmt.Errorf("the date in %s is ambiguous: give the order of day, month and year with %s", api.Quote(text), fitting.formatFlag())}
	}
	return date, nil
}

func makeDate(year, month, day numeral) (date int64, isValid bool) {
	switch {
	case year.digits == 2 && year.value >= 80:
		year.value += 1900
	case year.digits == 2:
		year.value += 2000
	case year.digits != 4:
		return 0, false
	}
	t := time.Date(year.value, time.Month(month.value), day.value, 0, 0, 0, 0, time.UTC)
	isValidDay := day.digits > 0 && day.digits <= 2 && (1 <= day.value && day.value <= 28 || t.Day() == day.value)
	return t.Unix(), isValidDay && month.digits <= 2 && 1 <= month.value && month.value <= 12
}
