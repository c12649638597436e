package main

import "time"

const actorCount = 100_000

// filterScript does on Valkey what the traffic board does, for a whole batch.
const filterScript = `
for i = 1, #ARGV, 5 do
  local id, kind, actor, item, weight = unpack(ARGV, i, i + 4)
  if redis.call('SET', 'id:' .. kind .. ':' .. id, 1, 'NX', 'EX', 3600) then
    local seen, first = kind .. ':' .. actor .. ':' .. item
    if kind == 'view' then
      first = redis.call('SET', seen, 1, 'NX', 'EX', 600)
    else
      first = redis.call('SET', seen, 1, 'NX')
    end
    if first then
      for _, key in ipairs(KEYS) do redis.call('ZINCRBY', key, weight, item) end
    end
  end
end`

// uniqueScript counts distinct actors on Valkey, with a set for each window, type and item.
const uniqueScript = `
for i = 1, #ARGV, 5 do
  local _, kind, actor, item, weight = unpack(ARGV, i, i + 4)
  for _, key in ipairs(KEYS) do
    if redis.call('SADD', key .. ':' .. kind .. ':' .. item, actor) == 1 then
      redis.call('ZINCRBY', key, weight, item)
    end
  end
end`

// measureTraffic gives every event an id and an actor. Views have a cooldown, and the rest
// count once. Every side records all of the events, so that memory is comparable.
func measureTraffic(t *trial) {
	def := newStandardDefinition()
	for name, eventType := range def.Events {
		if name == "view" {
			eventType.Cooldown = "10m"
		} else {
			eventType.Once = true
		}
		def.Events[name] = eventType
	}
	b, events := t.newBoard("b", def), t.generateSkewed(t.getStreamLength()/2)
	for i := range events {
		events[i].id = int32(i + 1)
	}
	t.report("Batches with ids, actors, cooldown and once", eventsPerSecond, b.recordWithActors(events, filterScript, stepTimeout))
	t.markHeadline()
	if t.db == nil {
		t.report("Memory after that traffic", megabytes, t.measureMemory()/1e6)
		t.markHeadline()
	}
}

func measureUniqueActors(t *trial) {
	def := newStandardDefinition()
	for name, eventType := range def.Events {
		eventType.Unique = true
		def.Events[name] = eventType
	}
	t.report("Batches of unique visitors", eventsPerSecond, t.newBoard("b", def).recordWithActors(t.generateSkewed(t.getStreamLength()), uniqueScript, t.phaseLength))
	t.markHeadline()
}

// recordWithActors gives the events random actors, records them for up to
// duration, and returns events a second. An actor must count once for an item and type.
func (b *board) recordWithActors(events []event, valkeyScript string, duration time.Duration) (rate float64) {
	if b.isValkey() {
		b.script = b.do("SCRIPT", "LOAD", valkeyScript)[0]
	}
	for i := range events {
		events[i].actor = 1 + b.rand.Int32N(actorCount)
	}
	rate, sent := b.recordOnce(events, duration)
	seen := map[event]bool{}
	for _, e := range sent {
		e.id = 0
		if !seen[e] {
			seen[e] = true
			b.expected[e.item] += weights[e.kind]
		}
	}
	b.sendAll(b.encodeWrite(sent[:batchSize])) // a retry, which must change nothing
	b.checkTop()
	return rate
}
