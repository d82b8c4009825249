package schema

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Reading makes a reading of the cells, at the time that Time returned. now is the time of its
// arrival. The names and attributes of the result point into the cells.
func (m *Mapper) Reading(at, now int64) (*Reading, error) {
	r, err := m.place(at)
	if err != nil {
		return nil, err
	}
	if err := m.readContent(r); err != nil {
		return nil, err
	}
	if !r.HasValue && !r.Erase && len(r.Values)+len(r.Attributes) == 0 {
		return nil, m.lacks("value", readingValue, readingValues)
	}
	if err := m.decoder.CheckReading(r, now); err != nil {
		return nil, err
	}
	return r, nil
}

// place returns a reading that has only its series and its time.
func (m *Mapper) place(at int64) (r *Reading, err error) {
	if err := m.checkFilters(); err != nil {
		return nil, err
	}
	r = m.decoder.newReading()
	r.Time = at
	if r.Site, err = m.name(readingSite); err != nil {
		return nil, err
	}
	if r.Meter, err = m.name(readingMeter); err != nil {
		return nil, err
	}
	if r.Address, err = m.name(readingAddress); err != nil {
		return nil, err
	}
	if len(r.Site)+len(r.Meter)+len(r.Address) == 0 {
		return nil, m.lacks("site, meter and address", readingSite, readingMeter, readingAddress)
	}
	return r, nil
}

func (m *Mapper) readContent(r *Reading) (err error) {
	if cell := m.present(readingValue); cell != nil {
		if r.Value, err = m.number(cell); err != nil {
			return inField("value", err)
		}
		r.HasValue = true
	}
	if cell := m.present(readingErase); cell != nil {
		if r.Erase, err = parseErase(stringOf(cell.Text)); err != nil {
			return inField("erase", err)
		}
	}
	if cell := m.present(readingValues); cell != nil {
		r.Values, err = appendCellEntries(r.Values, cell, MaxValues, func(name string, value gjson.Result) (Field, error) {
			cell := cellOf(value)
			number, err := m.number(&cell)
			return Field{strings.Clone(name), number}, err
		})
		if err != nil {
			return inField("values", advise(err, "to pick some, write fields.values as {name: path}"))
		}
	}
	if cell := m.present(readingAttributes); cell != nil {
		if r.Attributes, err = appendCellEntries(r.Attributes, cell, MaxAttributes, attributeFromJSON); err != nil {
			return inField("attributes", advise(err, "to pick some, write fields.attributes as {name: path}"))
		}
	}
	for _, named := range m.values {
		if cell := &m.Cells[named.cell]; cell.kind != absentCell {
			number, err := m.number(cell)
			if err != nil {
				return inField(named.name, err)
			}
			r.Values = append(r.Values, Field{named.name, number})
		}
	}
	for _, named := range m.attributes {
		switch cell := &m.Cells[named.cell]; {
		case cell.fault != nil || cell.kind == structureCell:
			return inField(named.name, cell.checkName())
		case cell.kind != absentCell:
			r.Attributes = append(r.Attributes, Attribute{named.name, stringOf(cell.Text)})
		}
	}
	return nil
}

// present returns the cell of a field that cannot be joined, or nil if it is absent.
func (m *Mapper) present(field int) *Cell {
	if cells := m.fields[field]; len(cells) > 0 && m.Cells[cells[0]].kind != absentCell {
		return &m.Cells[cells[0]]
	}
	return nil
}

func parseErase(text string) (bool, error) {
	erase, err := strconv.ParseBool(text)
	if err != nil {
		return false, reject(ReasonBadValue, "%s is neither true nor false", quote(text))
	}
	return erase, nil
}

// appendCellEntries is appendEntries for the JSON object in a cell.
func appendCellEntries[T any](list []T, cell *Cell, limit int, read func(string, gjson.Result) (T, error)) ([]T, error) {
	switch {
	case cell.fault != nil:
		return list, cell.fault
	case cell.kind != structureCell:
		return list, reject(ReasonBadValue, "%s is not a JSON object", quote(cell.Text))
	}
	return appendEntries(list, gjson.Parse(stringOf(cell.Text)), limit, read)
}

// Usage is [Mapper.Reading] for a usage record.
func (m *Mapper) Usage(at, now int64) (u *Usage, err error) {
	if err := m.checkFilters(); err != nil {
		return nil, err
	}
	u = m.decoder.newUsage(at)
	if u.Category, err = m.name(usageCategory); err != nil {
		return nil, err
	}
	if err := m.readUses(u); err != nil {
		return nil, err
	}
	u.Service, u.Env = m.label(usageService), m.label(usageEnv)
	if m.decoder.rules.DedupeWindow > 0 {
		if u.ID, err = m.name(usageID); err != nil {
			return nil, err
		}
	}
	if err := m.decoder.CheckUsage(u, now); err != nil {
		return nil, err
	}
	return u, nil
}

func (m *Mapper) readUses(u *Usage) (err error) {
	use, counted := Use{Count: 1}, m.present(usageCount) != nil
	if use.Key, err = m.name(usageKey); err != nil {
		return err
	}
	if counted {
		if use.Count, err = m.count(m.fields[usageCount][0]); err != nil {
			return inField("count", err)
		}
	}
	if cell := m.present(usageCounts); cell != nil {
		if u.Uses, err = appendCellEntries(u.Uses, cell, MaxKeys, useFromJSON); err != nil {
			return inField("counts", err)
		}
	}
	if cell := m.present(usageGauges); cell != nil {
		if u.Gauges, err = appendCellEntries(u.Gauges, cell, MaxKeys, gaugeFromJSON); err != nil {
			return inField("gauges", err)
		}
	}
	if err := u.sortEntries(); err != nil {
		return err
	}
	if len(use.Key) > 0 {
		u.Uses = slices.Insert(u.Uses, 0, use)
	} else if counted && use.Count > 0 || len(u.Uses)+len(u.Gauges) == 0 {
		return m.lacks("key", usageKey)
	}
	return nil
}

func (m *Mapper) count(cell int) (uint64, error) {
	number, err := m.number(&m.Cells[cell])
	if err != nil {
		return 0, err
	}
	return countOf(number, stringOf(m.Cells[cell].Text))
}

// label returns a service or an env, which is ignored unless it is text.
func (m *Mapper) label(field int) []byte {
	if cell := m.present(field); cell != nil && cell.fault == nil && (cell.kind == textCell || cell.kind == standardCell) {
		return cell.Text
	}
	return nil
}

// Subject says which series or key the cells are about, and when, as far as that can be read.
// now is the time of the record's arrival.
func (m *Mapper) Subject(now int64) Subject {
	at, _ := m.time(true, nil)
	return m.decoder.CompleteSubject(m.subjectNames(), at, now)
}

func (m *Mapper) subjectNames() Subject {
	text := func(field int) string {
		name, _ := m.name(field)
		return stringOf(name)
	}
	if !m.usage {
		return Subject{IsReading: true, Site: text(readingSite), Meter: text(readingMeter), Address: text(readingAddress)}
	}
	s := Subject{Key: text(usageKey)}
	if category, err := m.name(usageCategory); err == nil {
		s.Category = cmp.Or(stringOf(category), DefaultCategory)
	}
	return s
}
