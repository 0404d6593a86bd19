package report

import (
	"fmt"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// htmlPicture is the sandbox between its boundaries. Text in a scaled drawing would be too small on
// a phone, so there are two, and the style sheet shows one.
type htmlPicture struct {
	Boundaries []htmlBoundary
	Elsewhere  []htmlCheck
	Drawings   []htmlDrawing
}

type htmlBox struct{ X, Y, Width, Height int }

type htmlDrawing struct {
	Class         string
	Width, Height int
	Sandbox       htmlBox
	// LabelAt is the transform that puts the sandbox's label at its centre.
	LabelAt string
	Name    string
	Zones   []htmlZone
}

// htmlZone is what lies beyond one wall. Its marks are drawn with the wall at x = 0 and the outside
// at x > 0, and mirrored for a zone on the left.
type htmlZone struct {
	htmlBoundary
	htmlBox
	WallX int
	// Facing is 1 for a zone to the right of its wall, and -1 for one to the left.
	Facing int
	// Reach is how far inside the sandbox an arrow starts.
	Reach int
	// TextX is where the marks' text starts, or ends for a zone on the left.
	TextX, HeadX, StandingX int
	TallyLines              []htmlLine
	Marks                   []htmlMark
	More                    htmlLine
}

type htmlLine struct {
	Y    int
	Text string
}

type htmlMark struct {
	htmlCheck
	Y             int
	Label, Detail string
}

// The sizes are in the drawing's units, which are about pixels.
const (
	htmlZoneGap   = 10
	htmlZonePad   = 16
	htmlArrowRoom = 46
	htmlLineStep  = 17
	// These are generous averages, as the reader's fonts are not known.
	htmlCodeColumn  = 8.0
	htmlProseColumn = 7.0
	htmlTallyColumn = 6.25
)

func htmlPictureOf(r *record.Record) htmlPicture {
	boundaries, elsewhere := htmlBoundaries(r)
	return htmlPicture{boundaries, elsewhere, []htmlDrawing{htmlWide(r.Name, boundaries), htmlNarrow(boundaries)}}
}

// htmlWide gives the host, which has the most checks, a whole side.
func htmlWide(name string, boundaries []htmlBoundary) htmlDrawing {
	const (
		width, side, reach = 1040, 440, 26
		// With more marks than this on a side, their reasons would push the picture off the screen.
		mostDetailed = 8
	)
	detailed := len(boundaries[0].marked) <= mostDetailed &&
		len(boundaries[1].marked)+len(boundaries[2].marked)+len(boundaries[3].marked) <= mostDetailed-2
	host := htmlZoneOf(boundaries[0], htmlBox{Width: side}, -1, reach, detailed)
	var others []htmlZone
	for _, boundary := range boundaries[1:] {
		others = append(others, htmlZoneOf(boundary, htmlBox{X: width - side, Width: side}, 1, reach, detailed))
	}
	host.Height = htmlStack(others, host.Height)
	return htmlDrawing{
		Class: "wide", Width: width, Height: host.Height, Sandbox: htmlBox{side, 0, width - 2*side, host.Height},
		LabelAt: fmt.Sprintf("translate(%d %d)", width/2, host.Height/2),
		Name:    htmlShorten(name, 18), Zones: append([]htmlZone{host}, others...),
	}
}

func htmlNarrow(boundaries []htmlBoundary) htmlDrawing {
	const width, sandbox, reach = 344, 46, 16
	var zones []htmlZone
	for _, boundary := range boundaries {
		zones = append(zones, htmlZoneOf(boundary, htmlBox{X: sandbox, Width: width - sandbox}, 1, reach, false))
	}
	height := htmlStack(zones, 0)
	return htmlDrawing{
		Class: "narrow", Width: width, Height: height, Sandbox: htmlBox{0, 0, sandbox, height},
		LabelAt: fmt.Sprintf("translate(20 %d) rotate(-90)", height/2), Zones: zones,
	}
}

// htmlStack puts zones one below the other, stretches them to a least height, and returns the height.
func htmlStack(zones []htmlZone, least int) int {
	spare := least + htmlZoneGap
	for _, zone := range zones {
		spare -= zone.Height + htmlZoneGap
	}
	y := 0
	for i := range zones {
		zones[i].Y = y
		zones[i].Height += (max(spare, 0) + i) / len(zones)
		y += zones[i].Height + htmlZoneGap
	}
	return y - htmlZoneGap
}

func htmlZoneOf(boundary htmlBoundary, box htmlBox, facing, reach int, detailed bool) htmlZone {
	const mostMarks = 32
	z := htmlZone{
		htmlBoundary: boundary, htmlBox: box, Facing: facing, Reach: reach, WallX: box.X,
		HeadX: box.X + htmlZonePad + 4, StandingX: box.X + box.Width - htmlZonePad,
	}
	if facing < 0 {
		z.WallX, z.HeadX, z.StandingX = box.X+box.Width, z.HeadX-4, z.StandingX-4
	}
	z.TextX = z.WallX + facing*htmlArrowRoom
	y := 28
	for _, line := range fill(htmlClauses(boundary.Tally), int(float64(z.StandingX-z.HeadX)/htmlTallyColumn)) {
		y += htmlLineStep + 2
		z.TallyLines = append(z.TallyLines, htmlLine{y, line})
	}
	room := float64(box.Width - htmlArrowRoom - 6)
	for _, result := range boundary.marked[:min(len(boundary.marked), mostMarks)] {
		y += 24
		mark := htmlMark{htmlCheck: htmlCheck{Result: result}, Y: y, Label: htmlShorten(result.Check, int(room/htmlCodeColumn))}
		reason := textIf(detailed, strings.TrimPrefix(result.Reason, "the sandbox "))
		mark.Detail = htmlGist(joined(" · ", textIf(isAccepted(result), "accepted"), reason), int(room/htmlProseColumn))
		if mark.Detail != "" {
			y += htmlLineStep
		}
		z.Marks = append(z.Marks, mark)
	}
	if more := len(boundary.marked) - mostMarks; more > 0 {
		y += 28
		z.More = htmlLine{y, fmt.Sprintf("and %d more, listed below", more)}
	}
	z.Height = y + 22
	return z
}

// htmlClauses splits a tally where a line may end.
func htmlClauses(tally string) []string {
	return mapped(strings.SplitAfter(tally, ", "), strings.TrimSpace)
}

// htmlGist fits a reason to a width. It drops the particulars first, which the finding has in full.
func htmlGist(reason string, columns int) string {
	for _, particulars := range []string{": ", " ("} {
		if gist, _, found := strings.Cut(reason, particulars); found && columnsOf(Plain(reason)) > columns {
			reason = gist + textIf(!strings.HasSuffix(gist, ")"), "…")
		}
	}
	return htmlShorten(reason, columns)
}

// htmlShorten cuts text to a width, as SVG does not wrap it.
func htmlShorten(text string, columns int) string {
	text = Plain(text)
	if columnsOf(text) <= columns {
		return text
	}
	used := 0
	for i, r := range text {
		if used += columnsOf(string(r)); used >= columns {
			return strings.TrimRight(text[:i], " ") + "…"
		}
	}
	return text
}
