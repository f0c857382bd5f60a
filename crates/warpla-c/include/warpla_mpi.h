// warpla's ranks from an MPI communicator.
//
// This file is compiled with your own MPI, so one libwarpla serves them all. Only
// `warpla_ranks_from_mpi` is meant to be called.
#ifndef WARPLA_MPI_H
#define WARPLA_MPI_H

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "warpla.h"

typedef struct {
  // A copy, which keeps warpla's messages apart from the program's own.
  MPI_Comm comm;
  // The exchange in flight: its receives, and then its sends.
  MPI_Request* requests;
  int receives;
  int sends;
} warpla_mpi_context;

#define WARPLA_MPI_TRY(call)              \
  do {                                    \
    const int code = (call);              \
    if (code != MPI_SUCCESS) return code; \
  } while (0)

// Takes a message if one is waiting, and answers it with an empty one.
static inline int warpla_mpi_turn_away(MPI_Comm comm) {
  int has_come;
  int bytes;
  MPI_Status status;
  WARPLA_MPI_TRY(MPI_Iprobe(MPI_ANY_SOURCE, 0, comm, &has_come, &status));
  if (!has_come) return MPI_SUCCESS;
  WARPLA_MPI_TRY(MPI_Get_count(&status, MPI_BYTE, &bytes));
  void* data = malloc((size_t)bytes + 1);
  if (!data) return MPI_ERR_NO_MEM;
  const int source = status.MPI_SOURCE;
  const int received = MPI_Recv(data, bytes, MPI_BYTE, source, 0, comm, MPI_STATUS_IGNORE);
  free(data);
  WARPLA_MPI_TRY(received);
  return MPI_Send(NULL, 0, MPI_BYTE, source, 0, comm);
}

static inline int32_t warpla_mpi_add_up(void* context, double* terms, int32_t count,
                                        bool has_failed) {
  const MPI_Comm comm = ((warpla_mpi_context*)context)->comm;
  MPI_Request sum;
  WARPLA_MPI_TRY(MPI_Iallreduce(MPI_IN_PLACE, terms, count, MPI_DOUBLE, MPI_SUM, comm, &sum));
  for (int is_done = !has_failed; !is_done;) {
    WARPLA_MPI_TRY(MPI_Test(&sum, &is_done, MPI_STATUS_IGNORE));
    if (!is_done) WARPLA_MPI_TRY(warpla_mpi_turn_away(comm));
  }
  return MPI_Wait(&sum, MPI_STATUS_IGNORE);
}

static inline int32_t warpla_mpi_all_gather(void* context, const void* own, void* all,
                                            int32_t bytes) {
  // The address of an empty array means nothing, and could be mistaken for MPI_IN_PLACE.
  if (bytes == 0) return MPI_SUCCESS;
  const MPI_Comm comm = ((warpla_mpi_context*)context)->comm;
  return MPI_Allgather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, comm);
}

static inline int32_t warpla_mpi_all_to_all(void* context, const void* own, void* all,
                                            int32_t bytes) {
  if (bytes == 0) return MPI_SUCCESS;
  const MPI_Comm comm = ((warpla_mpi_context*)context)->comm;
  return MPI_Alltoall(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, comm);
}

static inline int32_t warpla_mpi_start_exchange(void* context, const warpla_message* sends,
                                                int32_t send_count, const warpla_message* receives,
                                                int32_t receive_count) {
  warpla_mpi_context* mpi = (warpla_mpi_context*)context;
  const size_t most = (size_t)send_count + (size_t)receive_count + 1;
  MPI_Request* request = (MPI_Request*)realloc(mpi->requests, most * sizeof(MPI_Request));
  if (!request) return MPI_ERR_NO_MEM;
  mpi->requests = request;
  mpi->receives = receive_count;
  mpi->sends = send_count;
  for (int k = 0; k < receive_count; k++) {
    const warpla_message in = receives[k];
    WARPLA_MPI_TRY(MPI_Irecv(in.data, in.bytes, MPI_BYTE, in.rank, 0, mpi->comm, request++));
  }
  for (int k = 0; k < send_count; k++) {
    const warpla_message out = sends[k];
    WARPLA_MPI_TRY(MPI_Isend(out.data, out.bytes, MPI_BYTE, out.rank, 0, mpi->comm, request++));
  }
  return MPI_SUCCESS;
}

static inline int32_t warpla_mpi_finish_exchange(void* context, int64_t* received) {
  const warpla_mpi_context* mpi = (warpla_mpi_context*)context;
  *received = 0;
  for (int k = 0; k < mpi->receives + mpi->sends; k++) {
    int bytes = 0;
    MPI_Status status;
    WARPLA_MPI_TRY(MPI_Wait(&mpi->requests[k], &status));
    if (k < mpi->receives) WARPLA_MPI_TRY(MPI_Get_count(&status, MPI_BYTE, &bytes));
    *received += bytes;
  }
  return MPI_SUCCESS;
}

static inline void warpla_mpi_destroy(void* context) {
  warpla_mpi_context* mpi = (warpla_mpi_context*)context;
  int has_ended;
  MPI_Finalized(&has_ended);
  if (!has_ended) MPI_Comm_free(&mpi->comm);
  free(mpi->requests);
  free(mpi);
}

static inline int warpla_mpi_describe(MPI_Comm comm, warpla_communicator* communicator) {
  MPI_Comm machine;
  WARPLA_MPI_TRY(MPI_Comm_rank(comm, &communicator->rank));
  WARPLA_MPI_TRY(MPI_Comm_size(comm, &communicator->size));
  WARPLA_MPI_TRY(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  WARPLA_MPI_TRY(MPI_Comm_rank(machine, &communicator->local_rank));
  WARPLA_MPI_TRY(MPI_Comm_size(machine, &communicator->local_size));
  WARPLA_MPI_TRY(MPI_Comm_free(&machine));

  MPI_Comm copy;
  WARPLA_MPI_TRY(MPI_Comm_dup(comm, &copy));
  warpla_mpi_context* mpi = (warpla_mpi_context*)calloc(1, sizeof(warpla_mpi_context));
  if (!mpi) return MPI_ERR_NO_MEM;
  mpi->comm = copy;
  communicator->context = mpi;
  communicator->add_up = warpla_mpi_add_up;
  communicator->all_gather = warpla_mpi_all_gather;
  communicator->all_to_all = warpla_mpi_all_to_all;
  communicator->start_exchange = warpla_mpi_start_exchange;
  communicator->finish_exchange = warpla_mpi_finish_exchange;
  communicator->destroy = warpla_mpi_destroy;
  return MPI_SUCCESS;
}

#undef WARPLA_MPI_TRY

// Makes ranks of the processes in `comm`, all of which call this. If MPI fails and its error
// handler returns, the error is that the communicator is null.
static inline warpla_status warpla_ranks_from_mpi(MPI_Comm comm, warpla_ranks** ranks) {
  warpla_communicator communicator;
  memset(&communicator, 0, sizeof communicator);
  const bool is_described = warpla_mpi_describe(comm, &communicator) == MPI_SUCCESS;
  return warpla_ranks_create(is_described ? &communicator : NULL, ranks);
}

#endif  // WARPLA_MPI_H
