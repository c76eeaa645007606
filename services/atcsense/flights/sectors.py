"""Tests whether a flight is in a channel's sector."""

from collections.abc import Sequence
from itertools import pairwise
from math import cos, hypot, radians

from atcsense.core.site import Channel, Point, Sector
from atcsense.v1.flight_pb2 import Flight

_NAUTICAL_MILES_PER_DEGREE = 60


def may_be_on_channel(channel: Channel, flight: Flight) -> bool:
    """Return whether `flight` may be in the sector of `channel`. A missing field never excludes a flight.

    A flight plan with no position must include the channel's airport or one of its waypoints.
    """
    sector = channel.sector
    if flight.on_ground:
        if sector.floor_ft > 0:
            return False
    elif flight.HasField("altitude_feet") and not sector.floor_ft <= max(flight.altitude_feet, 0) <= sector.ceiling_ft:
        return False
    if flight.HasField("position"):
        return _is_in_sector(sector, (flight.position.latitude, flight.position.longitude))
    if flight.departure and (channel.airport or channel.waypoints):
        uses_airport = channel.airport in {flight.departure, flight.destination}
        return uses_airport or not set(flight.route).isdisjoint(channel.waypoints)
    return True


def _is_in_sector(sector: Sector, point: Point) -> bool:
    if sector.centre and sector.radius_nm:
        return _compute_distance_nm(point, sector.centre) <= sector.radius_nm
    if sector.area:
        return _is_in_polygon(sector.area, point)
    return True


def _compute_distance_nm(point: Point, origin: Point) -> float:
    """Return the distance in nautical miles, in the equirectangular approximation."""
    north, east = _compute_offset(point, origin)
    mean_latitude = radians((point[0] + origin[0]) / 2)
    return hypot(north, east * cos(mean_latitude)) * _NAUTICAL_MILES_PER_DEGREE


def _is_in_polygon(vertices: Sequence[Point], point: Point) -> bool:
    """Return whether a ray due east from `point` crosses an odd number of edges."""
    origin = vertices[0]
    north, east = _compute_offset(point, origin)
    vertex_offsets = [_compute_offset(vertex, origin) for vertex in (*vertices, origin)]
    crossing_count = 0
    for (start_north, start_east), (end_north, end_east) in pairwise(vertex_offsets):
        if (start_north > north) != (end_north > north):
            crossing_east = start_east + (north - start_north) * (end_east - start_east) / (end_north - start_north)
            if east < crossing_east:
                crossing_count += 1
    return crossing_count % 2 == 1


def _compute_offset(point: Point, origin: Point) -> Point:
    """Return the degrees north and east of `origin`. East is in [-180, 180), so a sector may span the antimeridian."""
    return point[0] - origin[0], (point[1] - origin[1] + 180) % 360 - 180
