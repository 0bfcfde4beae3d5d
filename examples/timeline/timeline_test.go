package main

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type event struct {
	Phase    string   `json:"ph"`
	Name     string   `json:"name"`
	Process  *int     `json:"pid"`
	Thread   int      `json:"tid"`
	Time     float64  `json:"ts"`
	Duration *float64 `json:"dur"`
	Flow     int      `json:"bind_id"`
	FlowOut  bool     `json:"flow_out"`
	FlowIn   bool     `json:"flow_in"`
}

func TestUrgentTasksRunInsideTheLoop(t *testing.T) {
	var file bytes.Buffer
	require.NoError(t, recordPriorities(&file))
	var trace struct {
		Events []event `json:"traceEvents"`
	}
	require.NoError(t, json.Unmarshal(file.Bytes(), &trace))

	var threads []int
	for _, e := range trace.Events {
		if e.Phase == "B" && e.Name == "task" {
			threads = append(threads, e.Thread)
		}
	}
	require.Len(t, threads, 1+urgentTasks)
	assert.NotContains(t, threads[1:], threads[0], "the picture tells tasks apart by their thread")
}

func TestTheTraceIsWellFormedAndShowsTheTransfer(t *testing.T) {
	var file bytes.Buffer
	require.NoError(t, record(&file))
	var trace struct {
		Events []event `json:"traceEvents"`
	}
	require.NoError(t, json.Unmarshal(file.Bytes(), &trace))

	var now float64
	var given, received event
	open, begun := map[int]int{}, map[int][]string{}
	for _, e := range trace.Events {
		require.NotNil(t, e.Process)
		if e.Phase == "M" {
			continue
		}
		require.GreaterOrEqual(t, e.Time, now)
		now = e.Time
		switch e.Phase {
		case "B":
			open[e.Thread]++
			begun[e.Thread] = append(begun[e.Thread], e.Name)
		case "E":
			require.Positive(t, open[e.Thread])
			open[e.Thread]--
		case "X":
			require.NotNil(t, e.Duration)
		default:
			require.Equal(t, "i", e.Phase)
		}
		if e.FlowOut {
			given = e
		} else if e.FlowIn {
			received = e
		}
	}
	assert.Equal(t, map[int]int{given.Thread: 0, received.Thread: 0}, open)
	assert.Equal(t, []string{"task"}, begun[given.Thread])
	assert.Equal(t, []string{"task", "blocked", "returning"}, begun[received.Thread])
	assert.NotZero(t, given.Flow)
	assert.Equal(t, given.Flow, received.Flow)
}
