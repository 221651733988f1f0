// Scores tracks against a detection, reading Eigen matrices in place from an array of structs.
#include <gausskl/gausskl.hpp>

#include <Eigen/Core>
#include <cstdio>
#include <vector>

namespace gk = gausskl;

struct Track {
  int id;
  Eigen::Vector3f position;
  Eigen::Matrix3f covariance;  // column-major, which a symmetric matrix does not mind
};

int main() {
  const Eigen::Matrix3f unit = Eigen::Matrix3f::Identity();
  const std::vector<Track> tracks{
      {17, {0, 0, 0}, unit}, {23, {1, 2, 2}, unit}, {42, {0, 0, 0}, Eigen::Matrix3f::Ones()}};
  const auto field = [&](const auto& first) {
    return gk::rows(first.data(), tracks.size(), gk::bytes(sizeof(Track)));
  };
  const auto p =
      gk::full(3, field(tracks[0].position), gk::covariance(field(tracks[0].covariance)));

  const Eigen::Vector3f detection(1, 2, 2);
  Eigen::VectorXf cost(tracks.size());
  const gk::Status status = gk::kl(p, gk::full(3, detection, gk::covariance(unit)), cost);
  if (!status.written()) return 1;

  for (size_t i = 0; i < tracks.size(); ++i)
    std::printf("track %d: %g\n", tracks[i].id, cost.data()[i]);
  if (!status.ok())
    std::printf("track %d: %s\n", tracks[status.first_invalid].id, status.message());
}
