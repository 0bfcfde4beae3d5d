package tpool_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var docSample = regexp.MustCompile("(?s)(?:<!-- from (\\S+) -->\\s*)?```(?:go|c|cpp)\n(.*?)```")

// Each sample is an excerpt of a file that the tests compile, so none can go stale.
func TestDocSamplesAreCompiled(t *testing.T) {
	t.Chdir("../..")
	pages, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	samples := 0
	for _, page := range append(pages, "README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, match := range docSample.FindAllStringSubmatch(string(text), -1) {
			samples++
			path, sample := match[1], match[2]
			require.NotEmpty(t, path, "%s does not say where this is from:\n%s", page, sample)
			source, err := os.ReadFile(path)
			require.NoError(t, err, page)
			assert.True(t, strings.Contains(words(string(source)), words(sample)), "%s: not in %s:\n%s", page, path, sample)
		}
	}
	assert.Positive(t, samples)
}

var (
	docLink    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	docHeading = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInSlug  = regexp.MustCompile(`[^\w -]`)
)

func TestDocLinksLeadSomewhere(t *testing.T) {
	t.Chdir("../..")
	pages, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	links := 0
	for _, page := range append(pages, "README.md", "CONTRIBUTING.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, link := range docLink.FindAllStringSubmatch(docSample.ReplaceAllString(string(text), ""), -1) {
			links++
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && link[2] != "" {
				assert.Contains(t, anchorsOf(t, target), link[2], page)
			}
		}
	}
	assert.Positive(t, links)
}

func anchorsOf(t *testing.T, page string) (anchors []string) {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	for _, heading := range docHeading.FindAllStringSubmatch(string(text), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestEveryMethodShowsItsComment(t *testing.T) {
	reference, err := exec.CommandContext(t.Context(), "go", "doc", "-all", "../..").Output()
	require.NoError(t, err)
	methods := regexp.MustCompile(`(?m)^func \(.*\n(    \S)?`).FindAllStringSubmatch(string(reference), -1)
	require.Greater(t, len(methods), 45)
	for _, method := range methods {
		assert.NotEmpty(t, method[1], method[0])
	}
}
