package httpd

import (
	"io"
	"iter"

	"github.com/rankd/rankd/engine/api"
)

func (q *query) toTopQuery() api.Query {
	query := api.Query{
		Window: q.text[pWindow], Limit: q.getInt(pLimit), Offset: q.getInt(pOffset), Cursor: q.text[pCursor],
		Type: q.text[pType], At: q.text[pAt], From: q.text[pFrom], To: q.text[pTo],
		Around: q.text[pAround], Items: q.list[pItem], SharedRanks: q.has(pRanks),
		Dimension: q.text[pDimension], AnyTags: q.list[pAnyTag], ExcludeTags: q.list[pExcludeTag], ExcludeItems: q.list[pExcludeItem],
		MaxAge: q.text[pMaxAge], LimitPer: q.text[pLimitPer], GroupBy: q.text[pGroupBy],
		Weights: q.list[pWeight], Formula: q.text[pFormula],
	}
	if tags := q.list[pTags]; len(tags) == 1 {
		query.Tag = tags[0]
	} else {
		query.Tags = tags
	}
	return query
}

func (c *call) getTop() error {
	if c.query.isPreview() {
		if err := c.checkScope(api.ScopeAdmin); err != nil {
			return err
		}
	}
	query := c.query.toTopQuery()
	if c.query.text[pLimit] == limitAll {
		return c.streamAll(query)
	}
	page, err := c.getBoard().Top(c.ctx, query)
	if err != nil {
		return err
	}
	if err := c.reserveRendering(page.Size()); err != nil {
		return err
	}
	if c.acceptsEventStream() {
		return c.startStream(query)
	}
	c.sendWithETag(page.JSON())
	return nil
}

// streamAll responds with the whole list as JSON Lines.
func (c *call) streamAll(query api.Query) error {
	if c.acceptsEventStream() {
		return newParamError("limit=all cannot be sent as an event stream: give a limit from 1 to %d", api.MaxLimit)
	}
	// The first chunk is read before the status is sent, so that a refusal is a problem and not an aborted stream.
	next, stop := iter.Pull2(c.getBoard().AllJSON(c.ctx, query))
	c.onRelease = stop
	chunk, err, hasChunk := next()
	if err != nil {
		return err
	}
	c.res.ContentType = "application/x-ndjson"
	c.res.Stream = func(w io.Writer) error {
		for ; hasChunk && err == nil; chunk, err, hasChunk = next() {
			if _, err := w.Write(chunk); err != nil {
				return err
			}
		}
		return err
	}
	return nil
}

func (c *call) getItem() error {
	q := &c.query
	item, err := c.getBoard().Item(c.ctx, c.id, api.ItemQuery{Window: q.text[pWindow], Tag: q.text[pTag], Dimension: q.text[pDimension]})
	if err != nil {
		return err
	}
	c.sendBuffer(item.AppendJSON(c.getResponseBuffer()))
	return nil
}

func (c *call) getHistory() error {
	q := &c.query
	return c.sendJSON(c.getBoard().History(c.ctx, c.id,
		api.HistoryQuery{Window: q.text[pWindow], At: q.text[pAt], Limit: q.getInt(pLimit), Dimension: q.text[pDimension]}))
}

func (c *call) getChart() error {
	q := &c.query
	chart, err := c.getBoard().Chart(c.ctx, api.ChartQuery{
		Window: q.text[pWindow], At: q.text[pAt], Limit: q.getInt(pLimit), Offset: q.getInt(pOffset), Items: q.list[pItem],
	})
	if err != nil {
		return err
	}
	size := 0
	for i := range chart.Entries {
		size += chart.Entries[i].Size()
	}
	return c.sendJSON(chart, c.reserveRendering(size))
}
