package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strconv"

	"github.com/tpool/tpool"
)

const (
	maxUploadBytes      = 8 << 20
	maxInteractiveBytes = 16 << 10 // or bulk work could pass as interactive
)

// A backend decides where the service's C calls run.
type backend interface {
	// admit runs one upload's work, or refuses it.
	admit(ctx context.Context, tenant string, work func(context.Context) (int64, error)) (int64, error)
	// interact runs one interactive request's work, or refuses it.
	interact(ctx context.Context, work func(context.Context) ([]byte, error)) ([]byte, error)
	// compress is called from either kind of work.
	compress(ctx context.Context, data []byte) ([]byte, error)
	withStore(ctx context.Context, use func(*store) error) error
	// shutdown lets accepted work finish until ctx ends, and frees everything.
	shutdown(ctx context.Context) error
}

type service struct {
	backend backend
	tenants []string
}

func (s service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /compress", func(w http.ResponseWriter, r *http.Request) {
		if err := s.compress(w, r); err != nil {
			fail(w, err)
		}
	})
	mux.HandleFunc("POST /uploads/{tenant}", s.forTenant(s.upload))
	mux.HandleFunc("GET /uploads/{tenant}/{id}", s.forTenant(s.download))
	return mux
}

func (s service) forTenant(handle func(w http.ResponseWriter, r *http.Request, tenant string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		tenant := r.PathValue("tenant")
		if !slices.Contains(s.tenants, tenant) {
			http.Error(w, "no such tenant", http.StatusNotFound)
		} else if err := handle(w, r, tenant); err != nil {
			fail(w, err)
		}
	}
}

var errBadBody = errors.New("cannot read the upload")

func fail(w http.ResponseWriter, err error) {
	var panicked *tpool.PanicError
	switch {
	case errors.Is(err, tpool.ErrFull), errors.Is(err, tpool.ErrClosed), errors.Is(err, context.Canceled):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "busy", http.StatusServiceUnavailable)
	case errors.Is(err, errNoUpload):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.As(err, new(*http.MaxBytesError)):
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
	case errors.Is(err, errBadBody):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.As(err, &panicked):
		err = fmt.Errorf("%w\n%s", err, panicked.Stack)
		fallthrough
	default:
		log.Print(err)
		http.Error(w, "internal error", http.StatusInternalServerError)
	}
}

func (s service) compress(w http.ResponseWriter, r *http.Request) error {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxInteractiveBytes))
	if err != nil {
		return fmt.Errorf("%w: %w", errBadBody, err)
	}
	frame, err := s.backend.interact(r.Context(), func(ctx context.Context) ([]byte, error) {
		return s.backend.compress(ctx, data)
	})
	if err == nil {
		sendFrame(w, frame)
	}
	return err
}

func sendFrame(w http.ResponseWriter, frame []byte) {
	w.Header().Set("Content-Type", "application/zstd")
	_, _ = w.Write(frame) // it fails only if the client has gone
}

// upload reads the body before it asks for a place, so that a slow client holds none.
func (s service) upload(w http.ResponseWriter, r *http.Request, tenant string) error {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxUploadBytes))
	if err != nil {
		return fmt.Errorf("%w: %w", errBadBody, err)
	}
	id, err := s.backend.admit(r.Context(), tenant, func(ctx context.Context) (id int64, err error) {
		frame, err := s.backend.compress(ctx, data)
		if err != nil {
			return 0, err
		}
		err = s.backend.withStore(ctx, func(db *store) (err error) {
			id, err = db.insert(tenant, frame)
			return err
		})
		return id, err
	})
	if err != nil {
		return err
	}
	w.Header().Set("Location", fmt.Sprintf("%s/%d", r.URL.EscapedPath(), id))
	w.WriteHeader(http.StatusCreated)
	return nil
}

func (s service) download(w http.ResponseWriter, r *http.Request, tenant string) error {
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil {
		return errNoUpload
	}
	var frame []byte
	err = s.backend.withStore(r.Context(), func(db *store) (err error) {
		frame, err = db.find(tenant, id)
		return err
	})
	if err != nil {
		return err
	}
	sendFrame(w, frame)
	return nil
}
