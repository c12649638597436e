package main

type scenario struct {
	name    string
	measure func(*trial)
	sides   []side

	summarySides []side // the sides that -summary runs
}

func listScenarios() []scenario {
	var (
		embedded, memory = side{viaGo, 1}, side{viaMemory, 1}
		http, http3      = side{viaHTTP, 1}, side{viaHTTP, 3}
		redis, redis3    = side{viaRedis, 1}, side{viaRedis, 3}
		cli, cli3        = side{viaCLI, 1}, side{viaCLI, 3}
		valkey, valkey3  = side{viaValkey, 1}, side{viaValkey, 3}
		volatile         = side{viaVolatile, 1}
		boardSides       = []side{valkey, embedded, http, http3}
	)
	return []scenario{
		{name: "ingest", measure: measureIngest, sides: append(boardSides, valkey3, volatile), summarySides: []side{valkey, volatile, http}},
		{name: "traffic", measure: measureTraffic, sides: boardSides, summarySides: []side{valkey, http}},
		{name: "unique", measure: measureUniqueActors, sides: boardSides, summarySides: []side{valkey, http}},
		{name: "best", measure: measureBestScores, sides: boardSides, summarySides: []side{valkey, http}},
		{name: "dimensions", measure: measureDimensions, sides: boardSides, summarySides: []side{valkey, http}},
		{name: "reads", measure: measureReads, sides: boardSides, summarySides: []side{valkey, http, http3}},
		{name: "month", measure: measureMonth, sides: boardSides, summarySides: []side{valkey, http}},
		{name: "feeds", measure: measureFeeds, sides: []side{embedded, http, http3}, summarySides: []side{http}},
		{name: "watch", measure: measureWatch, sides: []side{http}},
		{name: "tails", measure: measureTailLatency, sides: []side{http}},
		{name: "embedded", measure: measureInMemory, sides: []side{memory}},
		{name: "views", measure: measureViews, sides: []side{embedded, http, http3}},
		{name: "tags", measure: measureTags, sides: []side{embedded, http}},
		{name: "chart", measure: measureChart, sides: []side{embedded, http, http3, cli}},
		{name: "set", measure: measureLargeSet, sides: []side{valkey, embedded, http, redis, redis3}, summarySides: []side{valkey, redis}},
		{name: "union", measure: measureUnion, sides: []side{valkey, embedded, http, redis}},
		{name: "churn", measure: measureChurn, sides: []side{valkey, redis}},
		{name: "small-sets", measure: measureSmallSets, sides: []side{valkey, redis}, summarySides: []side{valkey, redis}},
		{name: "failover", measure: measureFailover, sides: []side{http3}},
		{name: "elections", measure: measureElections, sides: []side{http3}},
		{name: "import", measure: measureImport, sides: []side{cli, cli3}, summarySides: []side{cli}},
	}
}
