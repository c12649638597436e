package calendar

import (
	"bytes"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/rankd/rankd/engine/api"
)

// These zones have a midnight that is skipped, repeated or crossed backwards, a
// missing day, an offset that is not whole hours, or a change of half an hour.
var oddZones = []string{"America/St_Johns", "America/Havana", "America/Sao_Paulo", "Pacific/Apia", "Pacific/Kwajalein", "Asia/Beirut", "Australia/Lord_Howe"}

func loadLocation(t *testing.T, name string) *time.Location {
	t.Helper()
	location, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return location
}

func TestDaysStartAtTheirFirstInstant(t *testing.T) {
	for _, name := range oddZones {
		for _, dayStart := range []int64{0, 2*Hour + 15*Minute} {
			location := loadLocation(t, name)
			c := Calendar{Zone: NewZone(location), DayStart: dayStart}
			getClockDay := func(at int64) int32 {
				_, offset := time.UnixMilli(at).In(location).Zone()
				return int32((at + int64(offset)*Second - dayStart) / Day)
			}
			for day := int32(api.MinTime / Day); day < toDay(2045, 1, 1); day++ {
				start := c.StartOf(day)
				if getClockDay(start) < day || getClockDay(start-1) >= day || getClockDay(start-Hour) >= day {
					t.Fatalf("%s: %s starts at %v", name, FormatDay(day), time.UnixMilli(start).In(location))
				}
				if c.BucketOf(start) != getClockDay(start) || c.BucketOf(start+30*Minute) != getClockDay(start) || c.BucketOf(start-1) >= day {
					t.Fatalf("%s: the instants around the start of %s are in the wrong days", name, FormatDay(day))
				}
			}
		}
	}
}

func TestLocalHoursTileTimeAndFollowTheClock(t *testing.T) {
	for _, name := range oddZones {
		location := loadLocation(t, name)
		hours := LocalHours{NewZone(location)}
		for minute := hours.BucketOf(int64(toDay(2010, 1, 1)) * Day); minute < toDay(2012, 6, 1)*24*60; {
			hour := hours.HourOf(minute)
			first, last := time.UnixMilli(hours.StartOf(hour.From)).In(location), time.UnixMilli(hours.StartOf(hour.To)-1).In(location)
			if hour.From != minute || hour.To <= minute || hour.To-minute > 60 || hours.HourOf(hour.To-1) != hour || first.Hour() != last.Hour() {
				t.Fatalf("%s: the hour at minute %d runs from %v to %v", name, minute, first, last)
			}
			minute = hour.To
		}
	}
}

func TestCompressedZonesAreSmallAndWhole(t *testing.T) {
	for _, name := range append(oddZones, "UTC", "Africa/Casablanca", "America/New_York", "Europe/Berlin") {
		zone := NewZone(loadLocation(t, name))
		if !bytes.Equal(Decompress(zone.Compress()), zone.Bytes()) {
			t.Errorf("%s does not survive compression", name)
		}
	}
	if size := len(NewZone(loadLocation(t, "Europe/Berlin")).Compress()); size > 200 {
		t.Errorf("Europe/Berlin compresses to %d bytes, expected at most 200", size)
	}
}

func TestParseTimeAcceptsWhatClientsPrint(t *testing.T) {
	expected := time.Date(2025, 3, 16, 4, 5, 0, 0, time.UTC).UnixMilli()
	for _, text := range []string{"2025-03-16T04:05:00Z", "2025-03-16t04:05:00z", "2025-03-16T04:05Z", "2025-03-16T13:05+09:00"} {
		if actual, ok := ParseTime([]byte(text)); !ok || actual != expected {
			t.Errorf("ParseTime(%q) = %d, %v; expected %d", text, actual, ok, expected)
		}
	}
	for _, text := range []string{"", "2025-03-16", "2025-03-16T04:05", "2025-03-16T04:05:00", "2025-03-16T04Z"} {
		if _, ok := ParseTime([]byte(text)); ok {
			t.Errorf("ParseTime(%q) succeeded", text)
		}
	}
}
